package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/control"
	"github.com/toolfab/toolfab/internal/service"
)

// awaitText asks until the answer has a text.
func awaitText(t *testing.T, want string, ask func() string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	for {
		got := ask()
		if strings.Contains(got, want) {
			return got
		} else if service.Sleep(ctx, 20*time.Millisecond) != nil {
			t.Fatalf("%s lacks %s", got, want)
		}
	}
}

func (g *gateway) body(path string) func() string {
	return func() string {
		_, text, _ := g.send(http.MethodGet, path, "")
		return text
	}
}

func TestOperatorReachesAnotherWorker(t *testing.T) {
	t.Parallel()
	g, _ := serveWithWorker(t,
		"gateway: {naming: short, audit: {errors: true}, tools: {result_guardrails: [{type: replace, match: fatal, replace: grave}]}}",
		"services: {up: "+overStdio(newEra, "env: {API_KEY: a-key-of-this-test}")+"}")
	c := g.connect("/mcp/up", newEra)
	ctx, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	before, waiting := c.call("pid"), c.begin(ctx, "wait")
	operator := control.Client{Workers: g.Jobs().Registry()}
	check(t, operator.Restart(t.Context(), "up", false, func(worker string, err error) {
		if worker != "far" || err != nil {
			t.Errorf("on %s: %v", worker, err)
		}
	}))
	if c.call("pid") == before {
		t.Error("the old process takes new calls")
	}

	_, text, _ := g.send(http.MethodPost, "/api/up/die", "{}")
	failure, _ := rawjson.Parse([]byte(strings.TrimSpace(text)))
	id := failure.Text("call_id")
	contains(t, text, "(call "+id+")")
	contains(t, awaitText(t, `"error":"`, g.body("/console/calls?only=trouble")), `"id":"`+id+`"`, `"client":"Go-http-client/1.1"`, "exit status 3")
	contains(t, awaitText(t, "grave: bad key ***", g.body("/console/logs?service=up")), `"worker":"far"`, "an operator restarts")
	select {
	case got := <-waiting:
		t.Errorf("the restart ended a call under way: %s", got)
	default:
	}
}

func TestRestartOfAServerThatHoldsALock(t *testing.T) {
	t.Parallel()
	entry := overStdio(newEra, fmt.Sprintf("env: {%s: %q}", lockVariable, filepath.Join(t.TempDir(), "lock")))
	g, _ := serveWithWorker(t, "gateway: {naming: short}", "services: {up: "+entry+"}")
	operator := control.Client{Workers: g.Jobs().Registry()}
	restart := func(stopFirst bool) (failure error) {
		check(t, operator.Restart(t.Context(), "up", stopFirst, func(_ string, err error) { failure = err }))
		return failure
	}
	pid := func() string {
		return awaitText(t, "200 ", func() string {
			code, text, _ := g.send(http.MethodPost, "/api/up/pid", "{}")
			return fmt.Sprint(code, " ", text)
		})
	}
	before := pid()
	contains(t, fmt.Sprint(restart(false)), "the old one still serves", "--stop-first")
	same(t, pid(), before)
	check(t, restart(true))
	if pid() == before {
		t.Error("the old process takes new calls")
	}
}

const lockVariable = "TEST_SERVER_LOCK"

// lockIfAsked makes a test server exit if another one is running.
func lockIfAsked() *flock.Flock {
	path := os.Getenv(lockVariable)
	lock := flock.New(path)
	if path != "" {
		if held, _ := lock.TryLock(); !held {
			os.Exit(1)
		}
	}
	return lock
}

func TestStatusTellsTheTruth(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	key, document := filepath.Join(dir, "key"), filepath.Join(dir, "api.yaml")
	check(t, os.WriteFile(key, []byte("first-secret\n"), 0o600))
	check(t, os.WriteFile(document, []byte("{openapi: 3.0.0, info: {title: t, version: '1'}, paths: {/a: {get: {operationId: a}}}}"), 0o600))
	others := fmt.Sprintf("services:\n  api: {openapi: %q, base_url: 'http://%s'}\n  cmd: {tasks: {t: {run: [no-such-program]}}}\n", document, closedAddress(t))
	working := others + "  up: " + overStdio(newEra, fmt.Sprintf("env: {SETTING: %q}", "${file:"+key+"}"))
	g := serve(t, working)
	overview, status := g.body("/console/overview"), g.body("/api/fastmcp/get_status")
	contains(t, overview(), `"name":"api","kind":"openapi","state":"down"`, "cannot be reached", `"kind":"command","state":"down"`, `"kind":"mcp","state":"ready"`)
	contains(t, status(), `"api":{"state":"down"`, `"cmd":{"state":"down"`, `program \"no-such-program\" not found`)

	contains(t, g.body("/metrics")(), `toolfab_service_up{service="api"} 0`, `toolfab_service_up{service="cmd"} 0`, `toolfab_service_up{service="up"} 1`)

	g.write(others + "  up: {command: no-such-server}")
	check(t, g.Reload(t.Context()))
	contains(t, awaitText(t, "the old one still serves", overview), `"kind":"mcp","state":"degraded"`, "no-such-server")
	contains(t, status(), `"up":{"state":"degraded"`)
	g.write("services: [")
	if g.Reload(t.Context()) == nil {
		t.Error("a broken file was taken")
	}
	contains(t, overview(), "the last reload was refused")
	g.write(working)
	check(t, g.Reload(t.Context()))
	contains(t, status(), `"up":{"state":"ready"`)

	g.Follow(nil)
	c := g.connect("/mcp/up", newEra)
	before := c.call("pid")
	check(t, os.WriteFile(key, []byte("the-second-secret\n"), 0o600))
	awaitText(t, "true", func() string { return fmt.Sprint(c.call("pid") != before) })
	contains(t, c.call("env"), "SETTING=***")
}

func TestCausesAndLogsAreForAdmins(t *testing.T) {
	t.Parallel()
	g := serve(t, "services: {cmd: {tasks: {t: {run: [no-such-program]}}}}\ngateway: {auth: {tokens: true}}")
	ann := g.bearer("ann")
	if code, text, _ := g.send(http.MethodGet, "/console/logs?service=cmd", "", ann...); code != http.StatusForbidden {
		t.Errorf("a user got %d: %s", code, text)
	}
	_, text, _ := g.send(http.MethodGet, "/api/fastmcp/get_status", "", ann...)
	contains(t, text, `"cmd":{"state":"down"`, "an admin can see why")
}
