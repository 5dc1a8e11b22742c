package console

import (
	"math"
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/gateway/audit"
	"github.com/toolfab/toolfab/internal/service"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestSuccessesDoNotPushOutTrouble(t *testing.T) {
	var h History
	h.Add(audit.Event{ID: "bad", Time: noon, Outcome: service.Rejected})
	for i := range 3*historySize + 7 {
		h.Add(audit.Event{ID: strconv.Itoa(i), Time: noon, Outcome: service.OK})
	}
	ended := h.Ended(false)
	if len(ended) != historySize || ended[0].ID != strconv.Itoa(3*historySize+6) || ended[historySize-1].ID != strconv.Itoa(2*historySize+7) {
		t.Errorf("kept %d calls, from %s to %s", len(ended), ended[len(ended)-1].ID, ended[0].ID)
	}
	if failed := h.Ended(true); len(failed) != 1 || failed[0].ID != "bad" {
		t.Errorf("failed calls: %v", failed)
	}
}

func TestRunningCallsAreBoundedAndForgotten(t *testing.T) {
	var h History
	for i := range maxRunning + 10 {
		h.Add(audit.Event{ID: strconv.Itoa(i), Time: noon.Add(time.Duration(i))})
	}
	h.Add(audit.Event{ID: "0", Time: noon, Outcome: service.OK})
	if running := h.Running(noon); len(running) != maxRunning-1 || running[0].ID != "1" {
		t.Errorf("%d are running, first %s", len(running), running[0].ID)
	}
	if running := h.Running(noon.Add(2 * maxRunningAge)); len(running) != 0 {
		t.Errorf("%d are still running", len(running))
	}
}

func TestSeries(t *testing.T) {
	var h History
	h.Add(audit.Event{Time: noon.Add(-Span), Outcome: service.OK}) // in the slot that noon reuses
	h.Add(audit.Event{Time: noon.Add(-10 * time.Minute), Outcome: service.Failed, DurationMS: 1})
	h.Add(audit.Event{Time: noon, Outcome: service.Limited})
	h.Add(audit.Event{Time: noon.Add(-time.Minute), Outcome: service.OK, DurationMS: 60_000, Approval: "a"})
	for ms := range 100 {
		h.Add(audit.Event{Time: noon, Outcome: service.OK, DurationMS: float64(ms + 1)})
	}
	short := h.Series(noon, 5*time.Minute)
	last := short.Points[Points-1]
	if last.OK != 101 || last.Refused != 1 || !last.Time.Equal(noon) || short.Total.Failed != 0 {
		t.Errorf("the last point is %+v, of %+v", last, short.Total)
	}
	if math.Abs(last.P50-50) > 7 || math.Abs(last.P95-95) > 12 {
		t.Errorf("median %v, 95th percentile %v", last.P50, last.P95)
	}
	if long := h.Series(noon, 2*Span); long.StepSeconds != 60 || long.Points[Points-11].Failed != 1 || long.Total.OK != 101 {
		t.Errorf("an hour has steps of %d s and %+v", long.StepSeconds, long.Total)
	}
}

func TestLatencyIsWithinAnEighth(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ms := rapid.Float64Range(0.001, 3_600_000).Draw(t, "ms")
		if got := middleOf(binOf(ms)); math.Abs(got-ms) > ms*0.1251 {
			t.Fatalf("%v ms is shown as %v", ms, got)
		}
	})
}

func TestACallAllocatesNothing(t *testing.T) {
	var h History
	for range historySize {
		oneCall(&h)
	}
	if n := testing.AllocsPerRun(100, func() { oneCall(&h) }); n != 0 {
		t.Errorf("a call makes %v allocations", n)
	}
}

func oneCall(h *History) {
	e := audit.Event{ID: "abcdefghij-1", Time: noon}
	h.Add(e)
	e.Outcome, e.DurationMS = service.OK, 0.4
	h.Add(e)
}

func TestACallThatBecomesATaskIsNoTrouble(t *testing.T) {
	var h History
	h.Add(audit.Event{ID: "1", Time: noon, Outcome: service.Tasked})
	h.Add(audit.Event{ID: "1", Time: noon, Outcome: service.OK}) // its job ends
	if total := h.Series(noon, Span).Total; total.OK != 1 || total.Refused != 0 || len(h.Ended(true)) != 0 {
		t.Errorf("it counts as %+v, and the failed calls are %v", total, h.Ended(true))
	}
}
