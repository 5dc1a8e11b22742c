package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// starve sets one of a process's limits to zero, until the function that it returns is called.
func starve(t *testing.T, p *process, resource int) (relieve func()) {
	t.Helper()
	var old unix.Rlimit
	set := func(to, from *unix.Rlimit) {
		if err := unix.Prlimit(p.cmd.Process.Pid, resource, to, from); err != nil {
			t.Fatal(err)
		}
	}
	set(nil, &old)
	set(&unix.Rlimit{Max: old.Max}, nil)
	return func() { set(&old, nil) }
}

func TestStoresRecoverFromAFullDisk(t *testing.T) {
	t.Parallel()
	inventory := file(t, "name: hub\ngateway: {auth: {tokens: true}, audit: {output: stdout}}")
	token := strings.TrimSpace(run(t, "token", "create", "ann", "-i", inventory))
	before := run(t, "job", "run", "lab", "once", "mark=before", "--json", "-i", inventory)
	g := serveAt(t, inventory)
	relieve := starve(t, g.process, unix.RLIMIT_FSIZE)

	g.awaitPage(t, "/readyz", http.StatusServiceUnavailable, "a store is failing")
	// This is the first sign-in ever, and no store can be made for it.
	// The token's first use is not written down, and the call does not wait for that.
	began := time.Now()
	_, status := g.call(t, token, "get_status", "{}")
	within(t, began, 4*time.Second, "a signed-in call")
	testapp.Contains(t, status, `"store":"a store is failing"`)
	g.await(t, "cannot restart until its folder takes writes")

	relieve()
	g.await(t, "restarting the broker").await(t, "reconnected to the broker")
	g.awaitPage(t, "/readyz", http.StatusOK, "ok")
	testapp.Contains(t, run(t, "job", "run", "lab", "once", "mark=after", "-i", inventory), "did after")
	testapp.Contains(t, run(t, "job", "show", jobID.FindString(before), "-i", inventory), "did before")
	run(t, "token", "delete", "--user", "ann", "-i", inventory)
	eventually(t, "the token is refused", func() bool {
		code, _ := g.call(t, token, "get_status", "{}")
		return code == http.StatusUnauthorized
	})
}

func TestStoresRecoverFromHavingNoDescriptors(t *testing.T) {
	t.Parallel()
	address := freeAddresses(t, 1)[0]
	inventory := file(t, hubInventory, address)
	hub, client := serve(t, inventory), connect(t, address)
	wait(t, submit(t, client, "hub", testapp.Work{}))
	relieve := starve(t, hub, unix.RLIMIT_NOFILE)
	// Together they need more than the store's file that is open.
	text := strings.Repeat("x", 100_000)
	var running errgroup.Group
	running.Go(func() error {
		for range 60 {
			results, err := client.RunJob(t.Context(), fabric.Job{Service: "lab", Task: "echo", Kwargs: map[string]string{"text": text}})
			if err != nil || len(results["hub"].Result) < len(text) {
				return fmt.Errorf("a job gave %q, %w", results["hub"].Errors, err)
			}
		}
		return nil
	})
	hub.await(t, "too many open files")
	relieve()
	hub.await(t, "restarting the broker")
	if err := running.Wait(); err != nil {
		t.Error(err)
	}
}
