package faults

import (
	"context"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

func connect(t *testing.T, url string) *fabric.Client {
	t.Helper()
	client, err := fabric.Connect(t.Context(), url, nats.Token("sesame"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

const loadSize = 1000

// underLoad runs a thousand jobs, half of them unsafe to repeat, and strikes
// each fault when its share of them has been submitted. It checks that every
// job ends, and that the tasks' own ledger agrees with what was reported.
func underLoad(t *testing.T, client *fabric.Client, faults ...func()) (unknown int) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	ledger := filepath.Join(t.TempDir(), "ledger")
	results := make([]fabric.Result, loadSize)
	run := func(i int, accepted func(*fabric.Handle)) {
		work := testapp.Work{Ledger: ledger, Mark: strconv.Itoa(i), Millis: 1000}
		handle, err := client.Submit(ctx, fabric.Job{Service: "lab", Task: []string{"once", "again"}[i%2], Kwargs: work})
		accepted(handle)
		if err != nil {
			t.Errorf("submitting job %d: %v", i, err)
			return
		}
		byWorker, err := handle.Wait(ctx)
		if err != nil || len(byWorker) != 1 {
			t.Errorf("job %d is lost: %v, %v", i, byWorker, err)
		}
		for _, result := range byWorker {
			results[i] = result
		}
	}
	var waits sync.WaitGroup
	defer waits.Wait()
	const batch = 50
	for first, struck := 0, 0; first < loadSize && !t.Failed(); first += batch {
		accepted := make(chan *fabric.Handle, batch)
		for i := first; i < first+batch; i++ {
			waits.Go(func() { run(i, func(h *fabric.Handle) { accepted <- h }) })
		}
		var last *fabric.Handle
		for range batch {
			last = <-accepted
		}
		if last != nil && struck < len(faults) && first >= (struck+1)*loadSize/(len(faults)+1) {
			started(ctx, t, last)
			faults[struck]()
			struck++
		}
	}
	waits.Wait()
	if t.Failed() {
		t.FailNow()
	}
	return audit(t, ledger, results)
}

// started waits until a job's task is running.
func started(ctx context.Context, t *testing.T, handle *fabric.Handle) {
	t.Helper()
	for event, err := range handle.Events(ctx) {
		if err != nil {
			t.Fatal(err)
		} else if event.Kind == fabric.EventProgress {
			return
		}
	}
}

func timesRun(t *testing.T, ledger string) map[string]int {
	t.Helper()
	text, err := os.ReadFile(ledger)
	if err != nil {
		t.Fatal(err)
	}
	times := map[string]int{}
	for mark := range strings.FieldsSeq(string(text)) {
		times[mark]++
	}
	return times
}

func audit(t *testing.T, ledger string, results []fabric.Result) (unknown int) {
	t.Helper()
	times, repeated := timesRun(t, ledger), 0
	for i, result := range results {
		mark, once := strconv.Itoa(i), i%2 == 0
		switch {
		case once && times[mark] > 1:
			t.Errorf("job %d ran %d times", i, times[mark])
		case once && result.Failed && strings.Contains(result.Errors[0], "outcome unknown"):
			unknown++
		case result.Failed || string(result.Result) != `"did `+mark+`"` || times[mark] == 0:
			t.Errorf("job %d ran %d times and gave %s %q", i, times[mark], result.Result, result.Errors)
		case times[mark] > 1:
			repeated++
		}
	}
	t.Logf("%d jobs: %d repeated safely, %d of unknown outcome", len(results), repeated, unknown)
	return unknown
}

// within fails a test that took longer than the documented promise.
func within(t *testing.T, since time.Time, promise time.Duration, what string) {
	t.Helper()
	if took := time.Since(since); took > promise {
		t.Errorf("%s took %v, and is promised within %v", what, took, promise)
	}
}
