//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// firstRelease is the commit whose state folders and workers must keep working.
const firstRelease = "1790b23"

// buildRelease builds toolfab from a commit of this repository, and returns its path.
func buildRelease(t *testing.T, commit string) string {
	t.Helper()
	dir := t.TempDir()
	archive := exec.CommandContext(t.Context(), need(t, "git"), "archive", "--output", filepath.Join(dir, "source.tar"), commit)
	archive.Dir = ".."
	if out, err := archive.CombinedOutput(); err != nil {
		t.Fatalf("the repository's history lacks the released commit %s: run this check in a full clone, or after git fetch --unshallow\n%v: %s", commit, err, out)
	}
	run(t, dir, "tar", "-xf", "source.tar")
	// The libraries are built as in TestMain, so they come from the build cache.
	// The rest is not there, and compiles sooner without optimisation.
	run(t, dir, "go", "build", "-buildvcs=false", "-gcflags=github.com/toolfab/toolfab/...=-N -l -dwarf=false", "-ldflags=-w", "-o", "released", "./cmd/toolfab")
	return filepath.Join(dir, "released")
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	released := buildRelease(t, firstRelease)
	for name, check := range map[string]func(*testing.T, string){
		"its state folder opens whole": checkOldState, "its unfinished task runs again": checkOldQueue, "its worker serves this hub": checkOldWorker,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t, released)
		})
	}
}

// A shop is an HTTP API that notes what reaches it.
type shop struct {
	document      string // its URL
	authorization atomic.Value
	orders        atomic.Int32
	// hangs keeps /me from answering.
	hangs atomic.Bool
}

func newShop(t *testing.T) *shop {
	s, mux := new(shop), http.NewServeMux()
	mux.HandleFunc("GET /openapi.json", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"openapi": "3.0.3", "servers": [{"url": "/"}], "paths": {
			"/me": {"get": {"operationId": "me"}}, "/report": {"get": {"operationId": "report"}},
			"/order": {"post": {"operationId": "order"}}, "/order/bulk": {"post": {"operationId": "order_bulk"}}}}`)
	})
	mux.HandleFunc("GET /me", func(w http.ResponseWriter, r *http.Request) {
		hangs := s.hangs.Load()
		s.authorization.Store(r.Header.Get("Authorization"))
		if hangs {
			<-r.Context().Done()
		}
		fmt.Fprint(w, "signed in")
	})
	mux.HandleFunc("GET /report", func(w http.ResponseWriter, _ *http.Request) {
		for line := range 20000 { // several chunks of the object store
			fmt.Fprintf(w, "line %05d of the report\n", line)
		}
	})
	mux.HandleFunc("POST /", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, "order number %d", s.orders.Add(1)) })
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	s.document = server.URL + "/openapi.json"
	return s
}

// An agent sends single requests of revision 2026-07-28. Unlike toolfab call, it
// leaves a task alone when it ends.
type agent struct {
	url   *string // which a restart changes
	token string
	tasks bool // whether it has the tasks extension
}

// send returns the response, or else the error. The params are the members of an object.
func (a agent) send(ctx context.Context, method, name, params string) string {
	capabilities := "{}"
	if a.tasks {
		capabilities = `{"extensions": {"io.modelcontextprotocol/tasks": {}}}`
	}
	body := fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": %q, "params": {%s, "_meta": {
		"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": %s}}}`, method, params, capabilities)
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, *a.url, strings.NewReader(body))
	if err != nil {
		return err.Error()
	}
	req.Header = http.Header{
		"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Authorization": {"Bearer " + a.token},
		"Mcp-Protocol-Version": {"2026-07-28"}, "Mcp-Method": {method}, "Mcp-Name": {name},
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func (a agent) call(ctx context.Context, name, arguments string) string {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return a.send(ctx, "tools/call", name, fmt.Sprintf(`"name": %q, "arguments": %s`, name, arguments))
}

// await returns a task once it has completed.
func (a agent) await(t *testing.T, task string) string {
	t.Helper()
	return pollFor(t, `"completed"`, func() string { return a.send(t.Context(), "tasks/get", task, fmt.Sprintf(`"taskId": %q`, task)) })
}

// expect fails unless the text has every part.
func expect(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Fatalf("got %.2000s\nwant it to have %.200s", text, part)
		}
	}
}

// pollFor asks again until the answer has the wanted text, and returns it.
func pollFor(t *testing.T, want string, ask func() string) string {
	t.Helper()
	for began := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		if answer := ask(); strings.Contains(answer, want) || time.Since(began) > time.Minute {
			expect(t, answer, want)
			return answer
		}
	}
}

// stringAfter returns the first string in some JSON that has the given key.
func stringAfter(t *testing.T, text, key string) string {
	t.Helper()
	expect(t, text, `"`+key+`":"`)
	_, rest, _ := strings.Cut(text, `"`+key+`":"`)
	value, _, _ := strings.Cut(rest, `"`)
	return value
}

func setSecret(t *testing.T, dir, program, secret string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, "credential", "set", "shop", "user")
	cmd.Dir, cmd.Stdin = dir, strings.NewReader(secret+"\n")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("credential set: %v\n%s", err, out)
	}
}

func checkOldState(t *testing.T, released string) {
	const secret = "the-secret-of-one-user"
	api := newShop(t)
	dir := folder(t, fmt.Sprintf(`
name: hub
services:
  shop: {openapi: %q, auth: {per_user: true}}
  local: {tasks: {say: {description: Repeat., args: {text: {type: string}}, run: [echo, "said {text}"]}}}
gateway:
  naming: short
  auth: {tokens: true}
  tools:
    policy: [{service: shop, task: "order*", action: approve, approvers: [leads]}]
    result_guardrails: [{service: shop, task: report, type: limit, limit: 10KB, keep: true}]`, api.document))
	token := func(args ...string) string {
		return strings.TrimSpace(run(t, dir, released, append([]string{"token", "create"}, args...)...))
	}
	var mcp string // the URL of the gateway that is running
	user := agent{url: &mcp, token: token("user", "--expire", "1d")}
	patient := agent{url: &mcp, token: user.token, tasks: true}
	lead, deleted := token("lead", "--group", "leads"), agent{url: &mcp, token: token("left")}
	run(t, dir, released, "token", "delete", "left")
	setSecret(t, dir, released, secret)
	run(t, dir, released, "lock")
	approvals := func(t *testing.T, program string, args ...string) string {
		return run(t, dir, program, append([]string{"approval", "--url", strings.TrimSuffix(mcp, "/mcp"), "--auth", lead}, args...)...)
	}

	var job, handle, task, pending string
	if !t.Run("before the upgrade", func(t *testing.T) { // whose end stops the gateway
		mcp = serveWith(t, dir, released)
		handle = stringAfter(t, pollFor(t, "res_", func() string { return user.call(t.Context(), "shop_report", "{}") }), "handle")
		job = strings.TrimSpace(run(t, dir, released, "job", "submit", "local", "say", "text=before"))
		run(t, dir, released, "job", "wait", job)
		task = stringAfter(t, patient.call(t.Context(), "shop_order_bulk", "{}"), "taskId")
		var calling sync.WaitGroup
		t.Cleanup(calling.Wait)
		calling.Go(func() { user.call(t.Context(), "shop_order", "{}") }) // it gives up as this part ends
		pending = pollFor(t, `"order"`, func() string { return approvals(t, released, "list", "--json") })
	}) {
		return
	}
	var held []struct{ ID string } // oldest first
	if err := json.Unmarshal([]byte(pending), &held); err != nil || len(held) != 2 {
		t.Fatalf("the pending approvals are %s: %v", pending, err)
	}

	mcp = serve(t, dir)
	pollFor(t, "signed in", func() string { return user.call(t.Context(), "shop_me", "{}") })
	if got := api.authorization.Load(); got != "Bearer "+secret {
		t.Errorf("the API got the credential %q", got)
	}
	expect(t, run(t, dir, "toolfab", "token", "list"), "user", "leads")
	if got := deleted.call(t.Context(), "local_say", `{"text": "again"}`); strings.Contains(got, "said") {
		t.Errorf("a deleted token works again: %s", got)
	}
	expect(t, run(t, dir, "toolfab", "job", "wait", job), "said before")
	expect(t, run(t, dir, "toolfab", "job", "list"), job, task)
	expect(t, run(t, dir, "toolfab", "audit", "--task", "report", "--json"), `"user":"user"`)
	expect(t, user.call(t.Context(), "read_result", fmt.Sprintf(`{"handle": %q, "offset": 250000, "limit": 50}`, handle)), `"line 10000 of the report\nline 10001 of the report\n"`)
	expect(t, user.call(t.Context(), "read_result", fmt.Sprintf(`{"handle": %q, "grep": "19999"}`, handle)), "line 19999 of the report")

	expect(t, approvals(t, "toolfab", "list"), held[0].ID, held[1].ID)
	if n := api.orders.Load(); n != 0 {
		t.Fatalf("%d held calls ran with no approval", n)
	}
	approvals(t, "toolfab", "approve", held[0].ID)
	expect(t, patient.await(t, task), "order number 1")
	approvals(t, "toolfab", "approve", held[1].ID)
	expect(t, user.call(t.Context(), "shop_order", "{}"), "order number 2")
	// The approvals are used up, so the same calls are held again.
	for _, name := range []string{"shop_order", "shop_order_bulk"} {
		if again := stringAfter(t, patient.call(t.Context(), name, "{}"), "taskId"); again == task {
			t.Errorf("%s joined the task that has ended", name)
		}
	}
	expect(t, approvals(t, "toolfab", "list", "--json"), `"order"`, `"order_bulk"`)
	if n := api.orders.Load(); n != 2 {
		t.Errorf("two approvals ran %d calls", n)
	}
}

// checkOldQueue stops the gateway during a task that may be repeated, so that the
// next one runs it again after the secret has moved from the file to the broker.
func checkOldQueue(t *testing.T, released string) {
	const secret = "the-secret-of-one-user"
	api := newShop(t)
	dir := folder(t, fmt.Sprintf(`
name: hub
worker: {drain: 1ms}
services: {shop: {openapi: %q, auth: {per_user: true}}}
gateway: {naming: short, auth: {tokens: true}, tasks: {optional: [{service: shop}]}}`, api.document))
	user := agent{token: strings.TrimSpace(run(t, dir, released, "token", "create", "user")), tasks: true}
	setSecret(t, dir, released, secret)
	var task string
	api.hangs.Store(true)
	if !t.Run("before the upgrade", func(t *testing.T) {
		user.url = new(serveWith(t, dir, released))
		task = stringAfter(t, user.call(t.Context(), "shop_me", "{}"), "taskId")
		pollFor(t, secret, func() string { return fmt.Sprint(api.authorization.Load()) })
	}) {
		return
	}
	api.hangs.Store(false)
	api.authorization.Store("")
	setSecret(t, dir, "toolfab", secret) // which moves it at once, so that the task cannot come first
	user.url = new(serve(t, dir))
	expect(t, user.await(t, task), "signed in")
	expect(t, fmt.Sprint(api.authorization.Load()), secret)
}

func checkOldWorker(t *testing.T, released string) {
	const secret = "the-secret-at-the-worker"
	api := newShop(t)
	hub := folder(t, `
name: hub
broker: {workers: [{name: old, token: the-token-of-the-old-worker, services: [shop, far]}]}
gateway: {naming: short, auth: {tokens: true}}`)
	token := strings.TrimSpace(run(t, hub, "toolfab", "token", "create", "user"))
	user := agent{url: new(serve(t, hub)), token: token}
	broker, err := os.ReadFile(filepath.Join(hub, ".toolfab", "broker.address"))
	if err != nil {
		t.Fatal(err)
	}
	far := folder(t, fmt.Sprintf(`
name: old
broker: {url: "nats://%s", token: the-token-of-the-old-worker}
services:
  shop: {openapi: %q, auth: {per_user: true}}
  far:
    tasks:
      copy: {description: Repeat., args: {text: {type: string}}, run: [cat], stdin: "copy of {text}"}
      fail: {description: Fail., run: [sh, -c, "echo it broke >&2; exit 3"]}`, strings.TrimSpace(string(broker)), api.document))
	setSecret(t, far, released, secret)
	start(t, far, "worker", released, "worker")

	pollFor(t, "copy of this", func() string { return user.call(t.Context(), "far_copy", `{"text": "this"}`) })
	large := strings.Repeat("0123456789", 300_000) // it crosses the broker in chunks, both ways
	expect(t, user.call(t.Context(), "far_copy", fmt.Sprintf(`{"text": %q}`, large)), "copy of "+large)
	expect(t, user.call(t.Context(), "far_fail", "{}"), `"isError":true`, "it broke")
	pollFor(t, "signed in", func() string { return user.call(t.Context(), "shop_me", "{}") })
	if got := api.authorization.Load(); got != "Bearer "+secret {
		t.Errorf("the API got the credential %q", got)
	}
	for _, workers := range []string{"any", "all"} {
		expect(t, run(t, hub, "toolfab", "job", "run", "far", "copy", "text=a job", "--workers", workers, "--json"), `"old"`, "copy of a job")
	}
}
