package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/node"
	"github.com/toolfab/toolfab/internal/test/testdevice"
)

func (c *network) devicesAt(name string, devices ...*testdevice.Device) *gateway {
	dir := c.t.TempDir()
	for file, text := range testdevice.Files(devices...) {
		check(c.t, os.WriteFile(filepath.Join(dir, file), []byte(text), 0o600))
	}
	return c.site(name, dir, "services: {net: {devices: {hosts: hosts.yaml, known_hosts: known_hosts}}}")
}

// timesSent counts a line at each device.
func timesSent(line string, devices ...*testdevice.Device) string {
	var counts []int
	for _, d := range devices {
		counts = append(counts, len(slices.DeleteFunc(d.Received(), func(got string) bool { return got != line })))
	}
	return fmt.Sprint(counts)
}

func TestDevicesAtSeveralSites(t *testing.T) {
	t.Parallel()
	outputs := map[string]string{"show a": "a", "show b": "b", "show c": "c"}
	var all []*testdevice.Device
	for _, name := range []string{"e1", "both", "w1", "n1", "core1"} {
		all = append(all, &testdevice.Device{Name: name, Outputs: outputs, Delay: 300 * time.Millisecond})
	}
	testdevice.Start(t, all...)
	const policy = `{task: cfg, when: '"core1" in hosts', action: reject, message: Not the core.}, {task: cfg, action: approve, approvers: [lee], preview: {dry_run: true}}`
	c := newNetwork(t, policy)
	rules := c.inventory(strings.Replace(approving(policy), "tasks: {}", "tasks: {after: 10ms}", 1))
	c.write(rules)
	check(t, c.Reload(t.Context()))
	c.devicesAt("east", all[0], all[1])
	token, lee := c.bearer("ann"), c.bearer("lee")
	ann, plain := c.agent(token...), c.agent(token...)
	plain.capabilities = "{}"

	// Nothing is known of west's hosts until it has been there.
	contains(t, shown(plain.call("net_get_nornir_hosts", `{}`)), `"isError":true`, "worker west is away, and its hosts are not known", `["both","e1"]`)
	contains(t, c.job("net", "get_nornir_hosts", `{}`), `"failed":true`, "its hosts are not known")
	contains(t, c.job("net", "get_nornir_hosts", `{"FL":"e1"}`), `"result":["e1"],"failed":false`)
	west := c.devicesAt("west", all[1], all[2])

	// A call, a task and a job each reach every host once.
	value := func(line string) string {
		return fmt.Sprintf(`{"both":{"show %[1]s":%[1]q},"e1":{"show %[1]s":%[1]q},"w1":{"show %[1]s":%[1]q}}`, line)
	}
	same(t, shown(plain.call("net_cli", `{"commands":"show a"}`).Object("structuredContent")), value("a"))
	slow := ann.until(ann.begin("net_cli", `{"commands":["show b","show hostname"]}`), `"completed"`) // only the second has the delay
	contains(t, shown(slow.Object("result").Object("structuredContent")), `"both":{"show b":"b"`, `"e1":{"show b":"b"`, `"w1":{"show b":"b"`)
	contains(t, c.job("net", "cli", `{"commands":"show c"}`), `{"east,west":{"result":`+value("c"))
	for line := range outputs {
		same(t, timesSent(line, all[:3]...), "[1 1 1]")
	}
	contains(t, c.shell("net cli commands 'show a' workers all | json"), "3/3", `"east"`, `"west"`)
	same(t, timesSent("show a", all[:3]...), "[2 2 2]")
	contains(t, shown(plain.call("net_cli", `{"commands":"show a","FB":"x*"}`)), `"isError":true`, "no host matches")
	contains(t, c.job("net", "cli", `{"commands":"show a","FB":"x*"}`), "error: ", "no host matches")

	// The hosts that were approved are changed, though the filter has come to select more.
	first, second := `{"config":"ntp server 192.0.2.1","FB":"*1"}`, `{"config":"ntp server 192.0.2.2","FB":"*1"}`
	task := ann.begin("net_cfg", second)
	ids := []string{approvalIn(plain.call("net_cfg", first)), ann.approvalOf(task)}
	for _, id := range ids {
		contains(t, shown(c.held(id, lee)), `"hosts":["e1","w1"]`, `"workers":["east","west"]`, `\"w1\"`)
	}
	north := c.devicesAt("north", all[3])
	for _, id := range ids {
		c.decide(id, "approve", http.StatusOK)
	}
	contains(t, shown(plain.call("net_cfg", first)), `"e1":{`, `"w1":{`)
	contains(t, shown(ann.until(task, `"completed"`)), `"e1":{`, `"w1":{`)
	same(t, timesSent("ntp server 192.0.2.1", all...)+timesSent("ntp server 192.0.2.2", all...), "[1 0 1 0 0][1 0 1 0 0]")
	c.devicesAt("core", all[4])
	contains(t, shown(plain.call("net_cfg", first)), "Not the core.")
	c.sees(approval.Path, `"approvals":[]`, lee)

	// The hosts of a site that is away are named, also after the hub has restarted.
	c.stop(west)
	c.stop(north)
	missing := []string{`"w1":{"error":"worker west is away"}`, `"n1":{"error":"worker north is away"}`, `"both":{"show a":"a"}`}
	contains(t, shown(plain.call("net_cli", `{"commands":"show a"}`)), append(missing, `"isError":true`)...)
	c.Close()
	c.start(rules, node.Options{})
	c.waitFor("two sites to return", func() bool { return len(c.Jobs().Registry().Hosts("net")) == 2 })
	contains(t, c.job("net", "cli", `{"commands":"show a"}`), append(missing, `"failed":true`)...)

	// A site is retired by name or, if it is declared, by removing it.
	contains(t, fmt.Sprint(c.Jobs().Registry().Retire(t.Context(), "west")), "broker.workers")
	check(t, c.Jobs().Registry().Retire(t.Context(), "north"))
	c.waitFor("north to be forgotten", func() bool { return len(c.Jobs().Registry().Absent()) == 1 })
	c.Close()
	c.start(strings.Replace(rules, ", {name: west, token: token-of-west-site, services: [net]}", "", 1), node.Options{})
	c.waitFor("two sites to return", func() bool { return len(c.Jobs().Registry().Hosts("net")) == 2 })
	contains(t, c.job("net", "get_nornir_hosts", `{}`), `"result":["both","core1","e1"],"failed":false`)
}

func TestANameMeansOneDevice(t *testing.T) {
	t.Parallel()
	e1, eastern, western, moved := &testdevice.Device{Name: "e1"}, &testdevice.Device{Name: "sw"}, &testdevice.Device{Name: "sw", Platform: testdevice.Arista}, &testdevice.Device{Name: "e1"}
	all := []*testdevice.Device{e1, eastern, western, moved}
	testdevice.Start(t, all...)
	c := newNetwork(t, `{task: cfg, action: approve, approvers: [lee]}`)
	east := c.devicesAt("east", e1, eastern)
	c.devicesAt("west", western)
	token := c.bearer("ann")
	ann, plain := c.agent(token...), c.agent(token...)
	plain.capabilities = "{}"

	// A mistyped name stops the whole change, before anyone is asked.
	const typo = `{"config":"ntp server 192.0.2.1","FL":"e1,e11"}`
	contains(t, shown(plain.call("net_cfg", typo)), `"isError":true`, `no host matches FL=\"e11\"`)
	contains(t, c.job("net", "cfg", typo), "error: ", `no host matches FL="e11"`)

	// Neither device of a shared name stands in for the other.
	clash := []string{`"e1":{"show hostname"`, `"sw":{"error":"one worker has another address for this name`}
	contains(t, shown(plain.call("net_cli", `{"commands":"show hostname"}`)), clash...)
	contains(t, c.job("net", "cli", `{"commands":"show hostname"}`), clash...)
	plain.call("net_cli", `{"commands":"show hostname","FM":"arista*"}`)
	same(t, timesSent("show hostname", all...), "[2 0 1 0]")

	// An approval lapses when its host comes to mean another device.
	first := `{"config":"ntp server 192.0.2.1","FL":"e1"}`
	task := ann.begin("net_cfg", `{"config":"ntp server 192.0.2.2","FL":"e1"}`)
	ids := []string{approvalIn(plain.call("net_cfg", first)), ann.approvalOf(task)}
	c.stop(east)
	contains(t, shown(plain.call("net_cli", `{"commands":"show hostname","FL":"sw"}`)), clash[1])
	c.devicesAt("east", moved)
	c.waitFor("the new hosts to be published", func() bool {
		return strings.Contains(shown(plain.call("net_get_nornir_hosts", `{"FL":"sw","FM":"cisco*"}`)), "no host matches")
	})
	for _, id := range ids {
		c.decide(id, "approve", http.StatusOK)
	}
	contains(t, shown(plain.call("net_cfg", first)), "no longer stands", "has another address")
	ann.until(task, "has another address")
	same(t, e1.Running()+moved.Running(), "")
}
