package faults

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

func TestADamagedQueueIsRebuilt(t *testing.T) {
	t.Parallel()
	inventory, ledger := file(t, "name: hub"), filepath.Join(t.TempDir(), "ledger")
	once := func(mark string) {
		testapp.Contains(t, run(t, "job", "run", "lab", "once", "ledger="+ledger, "mark="+mark, "--timeout", "30", "-i", inventory), "did "+mark)
	}
	once("first")
	dir := filepath.Join(filepath.Dir(inventory), ".toolfab", "jetstream", "$G", "streams", "toolfab_jobs", "obs", "dispatch")
	damages := []struct {
		file string
		size int64
	}{{"o.dat", 0}, {"o.dat", 1}, {"o.dat", 2}, {"o.dat", 4}, {"meta.inf", 9}}
	for i, damage := range damages {
		if err := os.Truncate(filepath.Join(dir, damage.file), damage.size); err != nil {
			t.Fatal(err)
		}
		once(strconv.Itoa(i))
	}
	for mark, times := range timesRun(t, ledger) {
		if times != 1 {
			t.Errorf("job %s ran %d times", mark, times)
		}
	}
}

func TestAGatewaySaysWhatIsWrong(t *testing.T) {
	t.Parallel()
	address := freeAddresses(t, 1)[0]
	hubFile, peerFile := file(t, hubInventory, address), file(t, peerInventory, "peer", address)
	hub, peer := serve(t, hubFile), serveAt(t, peerFile)
	rewrite := func(text string) {
		if err := os.WriteFile(peerFile, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	rewrite("hidden_key: 1")
	peer.awaitPage(t, "/readyz", http.StatusOK, "ok\nthe last reload was refused\n")
	peer.awaitPage(t, "/metrics", http.StatusOK, `toolfab_healthy{part="reload"} 0`)
	testapp.Contains(t, run(t, "job", "run", "fastmcp", "get_status", "--workers", "peer", "-i", hubFile), "hidden_key")

	hub.kill()
	peer.awaitPage(t, "/readyz", http.StatusServiceUnavailable, "the broker is away")
	peer.awaitPage(t, "/metrics", http.StatusOK, `toolfab_healthy{part="broker"} 0`)
	_, status := peer.call(t, "", "get_status", "{}")
	testapp.Contains(t, status, `"broker":"the broker is away"`, `"reload":"the last reload was refused"`)

	serve(t, hubFile)
	rewrite(fmt.Sprintf(peerInventory, "peer", address))
	eventually(t, "all is well", func() bool {
		_, page := peer.send(t, http.MethodGet, "/readyz", "", "")
		return page == "ok\n"
	})
}

// submitMany returns the handles in the order of the jobs' numbers.
func submitMany(t *testing.T, client *fabric.Client, n int, job func(int) fabric.Job) []*fabric.Handle {
	t.Helper()
	handles := make([]*fabric.Handle, n)
	var submitting errgroup.Group
	submitting.SetLimit(32)
	for i := range n {
		submitting.Go(func() (err error) {
			handles[i], err = client.Submit(t.Context(), job(i))
			return err
		})
	}
	if err := submitting.Wait(); err != nil {
		t.Fatal(err)
	}
	return handles
}

func TestOneServicesBacklogHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	address := freeAddresses(t, 1)[0]
	inventory := file(t, hubInventory+"worker: {max_calls: 8}", address)
	hub, client := serve(t, inventory), connect(t, address)
	submitMany(t, client, 8300, func(int) fabric.Job {
		return fabric.Job{Service: "lab", Task: "once", Kwargs: testapp.Work{Millis: 600_000}}
	})
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	if got, err := client.RunJob(ctx, fabric.Job{Service: "fastmcp", Task: "get_version"}); err != nil || got["hub"].Failed {
		t.Errorf("the other service's job gave %+v, %v", got, err)
	}
	hub.await(t, "limit=jobs.dispatched service=lab")
}

func TestARestoredCopyRunsNoWriteAgain(t *testing.T) {
	t.Parallel()
	address, dir := freeAddresses(t, 1)[0], t.TempDir()
	backup, ledger := filepath.Join(dir, "backup.zip"), filepath.Join(dir, "ledger")
	inventory := file(t, hubInventory+"worker: {max_calls: 4}", address)
	hub, client := serve(t, inventory), connect(t, address)
	token := strings.TrimSpace(run(t, "token", "create", "ann", "-i", inventory))
	large, err := client.Submit(t.Context(), fabric.Job{Service: "lab", Task: "echo", Kwargs: map[string]any{"text": "x", "times": 1 << 20}})
	if err != nil {
		t.Fatal(err)
	}
	wait(t, large)
	handles := submitMany(t, client, 600, func(i int) fabric.Job {
		return fabric.Job{Service: "lab", Task: []string{"once", "again"}[i%2], Kwargs: testapp.Work{Ledger: ledger, Mark: strconv.Itoa(i), Millis: 15}}
	})
	// This one cannot have ended by the time of the backup.
	stuck := submitMany(t, client, 1, func(int) fabric.Job { return fabric.Job{Service: "lab", Task: "greet"} })[0]
	run(t, "backup", backup, "-i", inventory)
	for _, handle := range handles {
		wait(t, handle)
	}
	run(t, "token", "delete", "--user", "ann", "-i", inventory)
	hub.kill()

	restored := file(t, hubInventory, address)
	_, said, err := try(t, "restore", backup, "-i", restored)
	if err != nil {
		t.Fatal(err, said)
	}
	testapp.Contains(t, said, "deleted since then work again")
	serve(t, restored)
	results := make([]fabric.Result, len(handles))
	for i, handle := range handles {
		results[i] = outcome(t, handle)
	}
	audit(t, ledger, results)
	testapp.Contains(t, strings.Join(outcome(t, stuck).Errors, ""), "outcome unknown")
	if got := wait(t, large)["hub"]; len(got.Result) < 1<<20 {
		t.Errorf("the large result has %d bytes", len(got.Result))
	}
	testapp.Contains(t, run(t, "token", "check", token, "-i", restored), "ann")
}

// outcome is the result of a job for any worker, though none may have taken it.
func outcome(t *testing.T, handle *fabric.Handle) fabric.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	results, err := handle.Wait(ctx)
	if err != nil {
		return fabric.Result{Failed: true, Errors: []string{err.Error()}}
	}
	return results["hub"]
}
