package jobs_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

func owned(user string, o jobs.Order) jobs.Order {
	o.Owner, o.Request.Caller.Operator = user, false
	return o
}

func TestOneUserGetsMostOfTheStoreAndNeverTheLast(t *testing.T) {
	t.Parallel()
	for name, args := range map[string]map[string]any{
		"large results":   {"text": "x", "times": 300_000},
		"small results":   {"text": "x", "times": 100_000},
		"large arguments": {"text": strings.Repeat("x", 300_000)},
	} {
		t.Run(name, func(t *testing.T) { fillAndPurge(t, args) })
	}
}

func fillAndPurge(t *testing.T, args map[string]any) {
	t.Parallel()
	l, ctx := newLab(t, "jobs: {max_size: 8MB}"), t.Context()
	stored := func() (n uint64) {
		for _, name := range []string{"toolfab_jobs", "OBJ_toolfab_job_blobs"} {
			n += must(l.broker.JetStream().Stream(ctx, name)).CachedInfo().State.Bytes
		}
		return n
	}
	refusal := func(user string) string {
		job, err := l.Run(ctx, owned(user, order("echo", args)), nil)
		if errors.Is(err, jobs.ErrFull) {
			return err.Error()
		} else if job = must(job, err); job.Status != jobs.Completed {
			return job.Runs[0].Err.Message
		}
		return ""
	}
	why := ""
	for i := 0; i < 100 && why == ""; i++ {
		why = refusal("ann")
	}
	testapp.Contains(t, why, "for this user", "jobs.max_size")
	if n := stored(); n < 5e6 || n > 7e6 {
		t.Errorf("one user holds %d of 8 MB", n)
	}
	testapp.Equal(t, refusal("bob"), "")

	if _, _, err := l.Purge(ctx, jobs.Selection{Owner: "ann"}); err != nil {
		t.Fatal(err)
	}
	if left := must(l.List(ctx, 10)); len(left) != 1 || left[0].Owner != "bob" || stored() > 1e6 {
		t.Errorf("%d jobs are left, in %d bytes", len(left), stored())
	}
	for deadline := time.Now().Add(time.Minute); refusal("ann") != ""; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the purge made no room")
		}
	}
}

func TestAPurgedJobNeverRuns(t *testing.T) {
	t.Parallel()
	l, ctx, ledger := newLab(t, "worker: {max_calls: 1}"), t.Context(), filepath.Join(t.TempDir(), "ledger")
	running := must(l.Submit(ctx, owned("bob", order("once", testapp.Work{Millis: 600_000}))))
	l.until(t, running, jobs.Noticed)
	queued := must(l.Submit(ctx, owned("ann", order("once", testapp.Work{Ledger: ledger, Mark: "purged"}))))
	if purged, left, err := l.Purge(ctx, jobs.Selection{}); purged != 0 || left != 2 || err != nil {
		t.Errorf("without Cancel: %d purged, %d left, %v", purged, left, err)
	}
	if purged, left, err := l.Purge(ctx, jobs.Selection{Owner: "ann", Cancel: true}); purged != 1 || left != 0 || err != nil {
		t.Errorf("with Cancel: %d purged, %d left, %v", purged, left, err)
	}
	_, err := l.Get(ctx, queued)
	check(t, err, jobs.ErrUnknown)
	check(t, l.Cancel(ctx, running), nil)
	must(l.Run(ctx, order("once", testapp.Work{Ledger: ledger, Mark: "next"}), nil))
	testapp.Equal(t, must(os.ReadFile(ledger)), "next\n")
}

func TestDeferredJobsRunOnceThereIsRoom(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, "worker: {max_calls: 1}"), t.Context()
	l.dispatcher.SetMaxJobs(8)
	blocker := must(l.Submit(ctx, order("once", testapp.Work{Millis: 600_000})))
	l.until(t, blocker, jobs.Noticed)
	var ids []string
	for range 12 {
		o := order("once", testapp.Work{})
		o.Timeout = 25 * time.Second // less than the broker waits to send a deferred job again
		ids = append(ids, must(l.Submit(ctx, o)))
	}
	for l.dispatcher.Deferred("lab") < 7 {
		check(t, service.Sleep(ctx, 10*time.Millisecond), nil)
	}
	check(t, l.Cancel(ctx, blocker), nil)
	for _, id := range ids {
		if job := must(l.Wait(ctx, id, nil)); job.Status != jobs.Completed {
			t.Fatalf("got %+v", job.Runs[0].Err)
		}
	}
}
