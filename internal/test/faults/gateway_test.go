package faults

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"
)

// sideBySide runs scenarios at once, however few processors there are, since they mostly wait.
func sideBySide(t *testing.T, scenarios map[string]func(*testing.T)) {
	t.Parallel()
	var running sync.WaitGroup
	for name, scenario := range scenarios {
		running.Go(func() { t.Run(name, scenario) })
	}
	running.Wait()
}

// A user calls a gateway process over HTTP.
type user struct {
	t              *testing.T
	address, token string
}

// listen starts a gateway in a role, and returns a user who has not signed in.
func listen(t *testing.T, role, inventory, address string) (*process, user) {
	t.Helper()
	return start(t, role, "serve", "-i", inventory, "--listen", address).await(t, "Ready with"), user{t: t, address: address}
}

func (u user) signIn(inventory, name string) user {
	u.t.Helper()
	p := start(u.t, "bare", "token", "create", name, "-i", inventory)
	<-p.exited
	u.token = regexp.MustCompile(`tf_\w+`).FindString(p.said())
	return u
}

// send returns a response whose body is unread. Headers are pairs of name and value.
func (u user) send(ctx context.Context, method, path, body string, headers ...string) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+u.address+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Close = true
	req.Header.Set("Content-Type", "application/json")
	if u.token != "" {
		req.Header.Set("Authorization", "Bearer "+u.token)
	}
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	return http.DefaultClient.Do(req)
}

// answer is a response's status and body, or the error's text.
func answer(resp *http.Response, err error) string {
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return fmt.Sprintf("%d %s", resp.StatusCode, body)
}

// call calls a tool, named as service/tool, through REST.
func (u user) call(tool, args string) string {
	ctx, cancel := context.WithTimeout(u.t.Context(), waitTimeout)
	defer cancel()
	return answer(u.send(ctx, http.MethodPost, "/api/"+tool, args))
}

func (u user) expect(tool, args, want string) {
	u.t.Helper()
	if got := u.call(tool, args); !strings.Contains(got, want) {
		u.t.Errorf("%s gave %.300s, want %s", tool, got, want)
	}
}

func (u user) metrics() string {
	return answer(u.send(u.t.Context(), http.MethodGet, "/metrics", "", "Authorization", "Bearer for-scrapers"))
}

// eventually polls for what another process gives no signal of.
func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("never saw %s", what)
		}
	}
}

// A site is a hub that hosts nothing, and a worker with the services lab and nornir.
type site struct {
	user
	hub, worker       *process
	inventory, broker string
}

// newSite has the worker dial the address that reach returns for the broker's.
func newSite(t *testing.T, workerKeys string, reach func(broker string) string) *site {
	t.Helper()
	addresses := freeAddresses(t, 2)
	s := &site{inventory: file(t, hubInventory, addresses[0]), broker: addresses[0]}
	s.hub, s.user = listen(t, "bare", s.inventory, addresses[1])
	s.worker = start(t, "two", "worker", "-i", file(t, peerInventory+"%s", "far", reach(s.broker), workerKeys)).await(t, "Worker ready")
	eventually(t, "the worker's tools", func() bool { return strings.HasPrefix(s.call("lab/echo", `{"text":"a"}`), "200") })
	return s
}

func directly(broker string) string { return broker }

// peakMemory is the most that a process has had resident, in MiB, or zero where
// the system does not say.
func (p *process) peakMemory() (kibibytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	_, rest, _ := strings.Cut(string(status), "VmHWM:")
	_, _ = fmt.Sscan(rest, &kibibytes)
	return kibibytes >> 10
}
