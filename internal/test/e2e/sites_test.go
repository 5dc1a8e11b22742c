package e2e

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/shell"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/router"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/tool"
)

// A network is a hub that declares the workers east and west, for the service net.
type network struct {
	*gateway
	address string
}

func (c *network) inventory(rest string) string {
	return fmt.Sprintf(`name: hub
broker:
  listen: %q
  token: a-token-for-this-test
  workers: [{name: east, token: token-of-east-site, services: [net]}, {name: west, token: token-of-west-site, services: [net]}]`, c.address) + rest
}

func newNetwork(t *testing.T, policy string) *network {
	c := &network{address: closedAddress(t)}
	c.gateway = serve(t, c.inventory(approving(policy)))
	return c
}

// site starts a worker in a folder, and waits until the hub has stored its catalog.
func (c *network) site(name, dir, rest string, apps ...tool.App) *gateway {
	c.t.Helper()
	token := "a-token-for-this-test"
	if name == "east" || name == "west" {
		token = "token-of-" + name + "-site"
	}
	w := &gateway{t: c.t, path: filepath.Join(dir, "inventory.yaml")}
	w.start(fmt.Sprintf("name: %s\nbroker: {url: \"nats://%s\", token: %s}\n%s", name, c.address, token, rest), node.Options{WorkerOnly: true, Apps: apps})
	c.waitFor(name+" to be stored", func() bool {
		stores, err := c.Broker().JetStream().ObjectStore(c.t.Context(), "toolfab_sites")
		if err == nil {
			_, err = stores.GetInfo(c.t.Context(), name+".net")
		}
		return err == nil && strings.Contains(strings.Join(c.Jobs().Registry().Sites(c.t.Context(), "net").Present().Names(), " "), name)
	})
	c.job("fastmcp", "discover", `{}`)
	return w
}

func (c *network) waitFor(what string, holds func() bool) {
	c.t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > waitTimeout {
			c.t.Fatalf("waited in vain for %s", what)
		}
	}
}

func (c *network) stop(site *gateway) {
	site.Close()
	c.waitFor("a site to leave", func() bool { return strings.Contains(fmt.Sprint(c.Jobs().Registry().Absent()), site.Inventory().Name) })
}

// job returns a job's whole results, or its error.
func (c *network) job(svc, task, args string, workers ...string) string {
	order := jobs.Operator(svc, task, []byte(args), false)
	order.Workers, order.Timeout = workers, waitTimeout
	job, err := c.Jobs().Run(c.t.Context(), order, nil)
	if err != nil {
		return "error: " + err.Error()
	}
	results, _ := job.Results()
	return string(rawjson.Marshal(results))
}

// shell returns all that a line prints.
func (c *network) shell(line string) string {
	var out strings.Builder
	_ = shell.New(term.IO{In: strings.NewReader(""), Out: &out, Err: &out}, c.Broker().Conn(), c.Jobs()).Line(c.t.Context(), line) // what it prints is checked
	return out.String()
}

// held returns a request for approval once its approver can see it.
func (c *network) held(id string, approver []string) rawjson.Object {
	c.t.Helper()
	c.sees(approval.Path, id, approver)
	request, err := rawjson.Parse([]byte(c.sees(approval.Path+"/"+id, id, approver)))
	check(c.t, err)
	return request
}

func approvalIn(refusal rawjson.Object) string {
	_, rest, _ := strings.Cut(shown(refusal), "awaits approval ")
	id, _, _ := strings.Cut(rest, ".")
	return id
}

type eastHost struct {
	Host string `json:"host" enum:"e1,e2"`
}

type westHost struct {
	Host string `json:"host" enum:"w1"`
}

// branch is the service net at a site, whose tools answer with the site's name.
func branch[Host any](name string) tool.App {
	type change struct {
		Host   string `json:"host,omitempty"`
		DryRun bool   `json:"dry_run,omitempty"`
	}
	at := func(context.Context, change) (string, error) { return "at " + name, nil }
	return tool.NewApp("net",
		tool.Func(func(context.Context, Host) (string, error) { return "at " + name, nil }, "Run.", tool.Name("cli")),
		tool.Func(func(context.Context, Host) (string, error) { return "at " + name, nil }, "Run.", tool.Name("slow"), tool.TasksOptional),
		tool.Func(at, "Change.", tool.Name("cfg")),
		tool.Func(at, "Ping.", tool.Name("ping"), tool.OnAll()),
		tool.Func(at, "Only at "+name+".", tool.Name("odd")),
	)
}

func TestCallsReachTheRightSite(t *testing.T) {
	t.Parallel()
	c := newNetwork(t, "{task: cfg, action: approve, approvers: [lee], preview: {dry_run: true}}")
	c.site("east", t.TempDir(), "", branch[eastHost]("east"))
	west := c.site("west", t.TempDir(), "", branch[westHost]("west"))
	token, lee, root := c.bearer("ann"), c.bearer("lee"), c.bearer("root", "root")
	ann, plain := c.agent(token...), c.agent(token...)
	plain.capabilities = "{}"

	// Each site has its own enum of hosts, and the lock has them all.
	tools := func() string { return shown(ann.request("tools/list", "cursor", "", "")) }
	contains(t, tools(), `"enum":["e1","e2","w1"]`)
	sites, locked := c.Jobs().Registry().Sites(t.Context(), "net"), guard.LockedTools{}
	for _, def := range router.Published(sites.Union(sites[0].Catalog).Catalog).Tools {
		locked[def.Name] = def.Def.JSON()
	}
	delete(locked, "odd")
	check(t, (&guard.Lock{Version: 1, Services: map[string]guard.LockedTools{"net": locked}}).Write(guard.LockPath(c.Inventory())))
	c.await("net_odd", false)
	for range 5 {
		for host, want := range map[string]string{"e2": "at east", "w1": "at west"} {
			args := fmt.Sprintf(`{"host":%q}`, host)
			contains(t, shown(plain.call("net_cli", args)), want)
			contains(t, shown(ann.until(ann.begin("net_slow", args), `"completed"`)), want)
			contains(t, c.job("net", "cli", args), want)
		}
	}
	contains(t, shown(plain.call("net_cli", `{"host":"x"}`)), `"isError":true`, "no one worker accepts", "east: ", "west: ")
	contains(t, c.sees("/console/overview", "differences", root), `"differences":["odd on worker west differs from what is published, in description"]`)

	// With one schema, the preview and the change both go where the approver is told.
	for i := range 6 {
		args := fmt.Sprintf(`{"host":"r%d"}`, i)
		var id, task string
		if i%2 == 0 {
			id = approvalIn(plain.call("net_cfg", args))
		} else {
			task = ann.begin("net_cfg", args)
			id = ann.approvalOf(task)
		}
		request := c.held(id, lee)
		where := "at " + strings.Trim(string(request.Get("workers")), `[]"`)
		contains(t, request.Object("preview").Text("text"), where)
		c.decide(id, "approve", http.StatusOK)
		if task == "" {
			contains(t, shown(plain.call("net_cfg", args)), where)
		} else {
			contains(t, shown(ann.until(task, `"completed"`)), where)
		}
	}

	// A site that is away is named, and its hosts stay published.
	contains(t, c.shell("net ping"), "on_all", "workers all")
	c.stop(west)
	contains(t, tools(), `"enum":["e1","e2","w1"]`)
	contains(t, shown(plain.call("net_cli", `{"host":"w1"}`)), "did not run: worker west is away")
	contains(t, shown(plain.call("net_ping", `{}`)), `"isError":true`, `"result":"at east"`, "worker west is away")
	contains(t, c.job("net", "ping", `{}`, "all"), `"result":"at east"`, "worker west is away")
	contains(t, c.shell("show workers | json"), `"away"`)
	c.sees("/console/overview", `{"name":"west","state":"away"`, root)

	// Jobs that only it can run wait for it.
	var waiting []string
	for _, workers := range [][]string{{"west"}, nil} {
		order := jobs.Operator("net", "cli", []byte(`{"host":"w1"}`), false)
		order.Workers = workers
		id, err := c.Jobs().Submit(t.Context(), order)
		check(t, err)
		waiting = append(waiting, id)
	}
	c.site("west", t.TempDir(), "", branch[westHost]("west"))
	for _, id := range waiting {
		job, err := c.Jobs().Wait(t.Context(), id, nil)
		check(t, err)
		contains(t, string(rawjson.Marshal(job.Runs)), "at west")
	}
}

func TestAServiceWhoseSitesAreAllAwayIsDownInTheMetrics(t *testing.T) {
	t.Parallel()
	c := newNetwork(t, "")
	root, west := c.bearer("root", "root"), c.site("west", t.TempDir(), "", branch[westHost]("west"))
	c.sees("/metrics", `toolfab_service_up{service="net"} 1`, root)
	c.stop(west)
	c.sees("/metrics", `toolfab_service_up{service="net"} 0`, root)
}
