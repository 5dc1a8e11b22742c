//go:build unix

package e2e

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/test/testserver"
)

func (c *client) pid(name string) int {
	c.t.Helper()
	pid, err := strconv.Atoi(c.call(name))
	check(c.t, err)
	return pid
}

// awaitExit polls, as a process that is not this one's to wait for gives no signal.
func awaitExit(t *testing.T, pid int) {
	t.Helper()
	for began := time.Now(); syscall.Kill(pid, 0) == nil; <-time.After(5 * time.Millisecond) {
		if time.Since(began) > waitTimeout {
			t.Fatalf("process %d still runs", pid)
		}
	}
}

func TestFailedServiceStopsNoOther(t *testing.T) {
	g := launch(t, `services: {gone: {command: no-such-program}, far: {url: "http://`+closedAddress(t)+`"}, mute: {command: sleep, args: ["600"]}, up: `+overHTTP(t, newEra)+"}")
	c := g.connect("/mcp", newEra)
	c.want("service_up__task_count", "1")
	contains(t, g.connect("/mcp/gone", newEra).call("anything"), `service "gone" is down`)
	contains(t, g.connect("/mcp/far", newEra).call("anything"), `service "far" is down`)
	contains(t, c.call("service_fastmcp__task_get_status"), "no-such-program", "cannot reach")
	if status, _, _ := g.send(http.MethodGet, "/readyz", ""); status != http.StatusServiceUnavailable {
		t.Errorf("/readyz is %d while a service is starting", status)
	}
	if status, _, _ := g.send(http.MethodGet, "/healthz", ""); status != http.StatusOK {
		t.Errorf("/healthz is %d", status)
	}
}

func TestDeadProcessIsRestartedAndItsCallNotRepeated(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(oldEra, "env: {API_KEY: sk-very-secret}")+"}")
	c := g.connect("/mcp/up", newEra)
	before := c.pid("pid")
	contains(t, c.call("die"), "exit status 3")
	if after := c.pid("pid"); after == before {
		t.Error("the process was not replaced")
	}
	c.want("count", "1")
	g.expect("GET /console/overview", "", 200, "fatal: bad key ***")
}

func TestRestartedHTTPUpstreamIsListedAgain(t *testing.T) {
	address := closedAddress(t)
	start := func() *httptest.Server {
		listener, err := net.Listen("tcp", address)
		check(t, err)
		upstream := &httptest.Server{Listener: listener, Config: &http.Server{Handler: testserver.Handler(testserver.New(), false)}}
		upstream.Start()
		return upstream
	}
	stop := func(upstream *httptest.Server) {
		upstream.Listener.Close()
		upstream.CloseClientConnections()
		upstream.Close()
	}
	upstream := start()
	g := serve(t, fmt.Sprintf("services: {up: {url: \"http://%s\"}}", address))
	c := g.connect("/mcp", oldEra)
	c.want("service_up__task_count", "1")
	stop(upstream)
	contains(t, c.call("service_up__task_count"), "error:")
	g.await("service_up__task_count", false)
	defer stop(start())
	g.await("service_up__task_count", true)
	c.want("service_up__task_count", "1")
}

func TestTimeoutCancelsUpstreamAndDelaysNobody(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(newEra, "timeout: 1s")+"}")
	c := g.connect("/mcp/up", oldEra)
	slow := c.begin(t.Context(), "wait")
	c.want("count", "1")
	contains(t, receive(t, slow), "longer than 1s")
	c.want("await_cancel", "cancelled")
}

func TestChildSeesOnlyItsOwnEnvironment(t *testing.T) {
	t.Setenv("GATEWAY_SECRET", "s3cret")
	env := serve(t, "services: {up: "+overStdio(newEra, "env: {LOG: warn}")+"}").connect("/mcp/up", newEra).call("env")
	contains(t, env, "LOG=warn", "PATH=")
	if strings.Contains(env, "s3cret") {
		t.Error("the child inherited a secret")
	}
}

func TestIdleSessionAndShutdownEndTheirProcesses(t *testing.T) {
	g := serve(t, "services: {own: "+overStdio(newEra, "isolation: caller, session_idle: 10ms")+", up: "+overStdio(newEra, "")+"}")
	awaitExit(t, g.connect("/mcp/own", oldEra).pid("pid"))
	pid := g.connect("/mcp/up", newEra).pid("pid")
	g.Shutdown(t.Context())
	if syscall.Kill(pid, 0) == nil {
		t.Error("Shutdown left a child")
	}
}

func TestReloadSwapsOnlyWhatChangedAndDrainsIt(t *testing.T) {
	text := func(setting, more string) string {
		return "services:\n" + more + "  same: " + overStdio(newEra, "") + "\n  up: " + overStdio(newEra, "env: {SETTING: "+setting+"}")
	}
	g := serve(t, text("a", ""))
	g.Follow(nil)
	same, up := g.connect("/mcp/same", newEra), g.connect("/mcp/up", oldEra)
	samePID, oldPID := same.pid("pid"), up.pid("pid")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	waiting := up.begin(ctx, "wait")

	g.write(text("b", "  added: "+overStdio(oldEra, "")+"\n"))
	g.await("service_added__task_echo", true)
	check(t, g.Reload(t.Context())) // waits for the first to finish
	contains(t, up.call("env"), "SETTING=b")
	if same.pid("pid") != samePID || syscall.Kill(oldPID, 0) != nil || len(waiting) > 0 {
		t.Error("the reload touched an unchanged service, or cut a call short")
	}
	cancel()
	awaitExit(t, oldPID)
}

func TestBadEditLeavesTheOldInventoryServing(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(newEra, "")+"}")
	c := g.connect("/mcp/up", newEra)
	pid := c.pid("pid")
	for _, edit := range []string{"", "# nothing\n", "services: [", "servics: {}", "gateway: {tools: {guardrails: [{service: up, task: echo, field: a, type: regex, match: '(?=x)'}]}}"} {
		g.write(edit)
		if g.Reload(t.Context()) == nil {
			t.Errorf("accepted %q", edit)
		}
	}
	g.write("services: {up: {command: no-such-program}}")
	check(t, g.Reload(t.Context()))
	if c.pid("pid") != pid {
		t.Error("the service was replaced")
	}
}

func TestShutdownLetsCallsFinish(t *testing.T) {
	upstream := testserver.Handler(testserver.New(), true)
	entry := entryOf(t, upstream)
	g, other := serve(t, "services: {up: "+entry+"}"), serve(t, "services: {up: "+entry+"}")
	waiting := g.connect("/mcp/up", newEra).begin(t.Context(), "wait")
	closed := make(chan struct{})
	go func() { g.Close(); close(closed) }()
	for {
		conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
		if err != nil {
			break // the shutdown has begun
		}
		conn.Close()
	}
	other.connect("/mcp/up", newEra).want("release", "done")
	contains(t, receive(t, waiting), "released")
	receive(t, closed)
}

func TestSlowReplacementLeavesTheOldServiceServing(t *testing.T) {
	g := serve(t, "services: {up: "+overStdio(newEra, "")+"}")
	c := g.connect("/mcp/up", newEra)
	pid := c.pid("pid")
	upstream, awake := testserver.Handler(testserver.New(), true), make(chan struct{})
	g.write("services: {up: " + entryOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		select {
		case <-awake:
			upstream.ServeHTTP(w, r)
		case <-t.Context().Done():
		}
	})) + "}")
	defer g.Shutdown(t.Context()) // before the upstream, which waits for its connections
	check(t, g.Reload(t.Context()))
	check(t, g.Reload(t.Context()))
	if c.pid("pid") != pid {
		t.Error("the service was replaced")
	}
	close(awake)
	awaitExit(t, pid)
	c.want("count", "1")
}

func TestUpstreamThatWantsALoginSaysHowAndRecovers(t *testing.T) {
	upstream := testserver.Handler(testserver.New(), true)
	var locked atomic.Bool
	g := serve(t, "services: {up: "+entryOf(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if locked.Load() && r.Header.Get("Mcp-Method") == "tools/call" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		upstream.ServeHTTP(w, r)
	}))+"}")
	c := g.connect("/mcp/up", newEra)
	locked.Store(true)
	contains(t, c.call("count"), "toolfab login http://127.0.0.1:")
	locked.Store(false)
	c.want("count", "1")
}

func TestEditWhileStartingIsReloaded(t *testing.T) {
	g := serve(t, "services: {}")
	g.write("services: {up: " + overHTTP(t, newEra) + "}")
	g.Follow(nil)
	g.await("service_up__task_echo", true)
}

func TestListenAfterCloseOpensNothing(t *testing.T) {
	g := serve(t, "services: {}")
	g.Close()
	if url, err := g.Listen("127.0.0.1:0"); err == nil {
		t.Errorf("it listens at %s", url)
	}
}
