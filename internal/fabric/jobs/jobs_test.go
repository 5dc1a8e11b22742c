package jobs_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/fabric/worker"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/tool"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func check(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got %v, want %v", err, want)
	}
}

// A lab has a worker named w, a dispatcher and a client, each with its own connection.
type lab struct {
	*jobs.Client
	broker     *broker.Broker
	dispatcher *jobs.Dispatcher
	dispatch   func() *jobs.Dispatcher
}

func newLab(t testing.TB, settings string) *lab { return newLabOf(t, settings, testapp.Lab()) }

func newLabOf(t testing.TB, settings string, app tool.App) *lab {
	path := filepath.Join(t.TempDir(), "inventory.yaml")
	check(t, os.WriteFile(path, []byte("name: w\n"+settings), 0o600), nil)
	inv := must(inventory.Load(path))
	dial := func() *broker.Broker {
		b := must(broker.Open(t.Context(), inv, quiet))
		t.Cleanup(func() { b.Close() })
		return b
	}
	attach := func(b *broker.Broker) *jobs.Client {
		c := must(jobs.Attach(t.Context(), b.JetStream(), 64<<20))
		t.Cleanup(c.Registry().Close)
		return c
	}
	services := must(source.Start(inv, []tool.App{app}, func(next service.Handler) service.Handler { return next }, nil, quiet))
	t.Cleanup(func() { services.Shutdown(t.Context()) })
	w := must(worker.New(t.Context(), dial().Conn(), inv, services, quiet))
	t.Cleanup(func() { w.Close() })
	check(t, w.Join(t.Context()), nil)
	l := &lab{broker: dial()}
	l.Client = attach(l.broker)
	check(t, l.Registry().Settled(t.Context()), nil)
	l.dispatch = func() *jobs.Dispatcher {
		b := dial()
		d := must(attach(b).Dispatch(jobs.Storage{Provider: b, Keep: inv.Jobs.Keep, MaxSize: int(inv.Jobs.MaxSize)}, quiet))
		t.Cleanup(d.Close)
		return d
	}
	l.dispatcher = l.dispatch()
	return l
}

func order(task string, args any) jobs.Order {
	return jobs.Operator("lab", task, rawjson.Marshal(args), true)
}

var errEnough = errors.New("enough")

// until waits for a kind of event.
func (l *lab) until(t *testing.T, id string, kind jobs.EventKind) {
	t.Helper()
	_, err := l.Wait(t.Context(), id, &jobs.Follower{Event: func(e jobs.Event) error {
		if e.Kind == kind {
			return errEnough
		}
		return nil
	}})
	check(t, err, errEnough)
}

func TestHeldJobs(t *testing.T) {
	t.Parallel()
	l, ctx, ledger := newLab(t, ""), t.Context(), filepath.Join(t.TempDir(), "ledger")
	hold := func(mark string) string {
		o := order("once", testapp.Work{Ledger: ledger, Mark: mark})
		o.Held, o.Owner, o.Note = true, "ann", []byte(`{"approval":7}`)
		return must(l.Submit(ctx, o))
	}
	approved, denied, dropped := hold("approved"), hold("denied"), hold("dropped")
	if job := must(l.Get(ctx, approved)); job.Status != jobs.Held || job.Owner != "ann" || string(job.Note) != `{"approval":7}` {
		t.Errorf("got %+v", job)
	}
	check(t, l.Reject(ctx, denied, service.Failure("denied"), nil), nil)
	check(t, l.Cancel(ctx, dropped), nil)
	check(t, l.Release(ctx, denied, nil, nil, false), jobs.ErrEnded)
	check(t, l.Release(ctx, dropped, nil, nil, false), jobs.ErrEnded)
	check(t, errors.Join(l.Release(ctx, approved, nil, nil, false), l.Release(ctx, approved, nil, nil, false)), nil)
	if job := must(l.Wait(ctx, approved, nil)); job.Runs[0].Reply.Text() != "did approved" {
		t.Errorf("got %+v", job)
	}
	if job := must(l.Get(ctx, denied)); job.Status != jobs.Failed || job.Runs[0].Reply.Text() != "denied" {
		t.Errorf("got %+v", job)
	}
	if ran := string(must(os.ReadFile(ledger))); ran != "approved\n" {
		t.Errorf("these ran: %q", ran)
	}
	var listed []string
	for _, job := range must(l.List(ctx, 10)) {
		listed = append(listed, string(job.Status))
	}
	if got := fmt.Sprint(listed, len(must(l.List(ctx, 2)))); got != "[cancelled failed completed] 2" {
		t.Errorf("listed %s", got)
	}
}

func TestAQuestionOutlivesItsDispatcher(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, ""), t.Context()
	id := must(l.Submit(ctx, order("greet", struct{}{})))
	l.until(t, id, jobs.Asked)
	l.dispatcher.Close()
	job := must(l.Get(ctx, id))
	if job.Status != jobs.InputRequired || job.Runs[0].Questions["answer"].Method != service.Elicit {
		t.Fatalf("got %+v", job)
	}
	answer := []byte(`{"action":"accept","content":{"name":"Ann"}}`)
	check(t, l.Answer(ctx, id, "", 0, rawjson.Object{{Name: "other", Value: answer}}), jobs.ErrNotAsked)
	check(t, l.Answer(ctx, id, "", 0, rawjson.Object{{Name: "answer", Value: answer}}), nil)
	l.dispatch()
	if job := must(l.Wait(ctx, id, nil)); job.Status != jobs.Completed || job.Runs[0].Reply.Text() != "hello, Ann" {
		t.Errorf("got %+v", job)
	}
}

func TestJobsWaitForTheWorkersLimit(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, "worker: {max_calls: 1}"), t.Context()
	first := must(l.Submit(ctx, order("once", testapp.Work{Millis: 600_000})))
	l.until(t, first, jobs.Noticed)
	impatient := order("once", testapp.Work{})
	impatient.Timeout = 50 * time.Millisecond
	if _, err := must(l.Run(ctx, impatient, nil)).Results(); err == nil || !strings.Contains(err.Error(), "no worker of lab was free") {
		t.Errorf("got %v", err)
	}
	second := must(l.Submit(ctx, order("once", testapp.Work{})))
	check(t, l.Cancel(ctx, first), nil)
	check(t, l.Cancel(ctx, first), jobs.ErrEnded)
	if job := must(l.Wait(ctx, second, nil)); job.Status != jobs.Completed {
		t.Errorf("got %+v", job)
	}
}

func TestLargeArgumentsAndResults(t *testing.T) {
	t.Parallel()
	text := strings.Repeat("é<>", 500_000)
	job := must(newLab(t, "").Run(t.Context(), order("echo", map[string]any{"text": text, "times": 3}), nil))
	if job.Status != jobs.Completed || job.Runs[0].Reply.Text() != strings.Repeat(text, 3) {
		t.Errorf("got %s, %v", job.Status, job.Runs[0].Err)
	}
}

func TestJobsExpire(t *testing.T) {
	t.Parallel()
	l := newLab(t, "jobs: {keep: 2s}")
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	held := order("once", testapp.Work{})
	held.Held = true
	_, err := l.Wait(ctx, must(l.Submit(ctx, held)), nil)
	check(t, err, jobs.ErrUnknown)
	_, err = l.Get(ctx, "*")
	check(t, err, jobs.ErrUnknown)
}

func TestStoredFormats(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, ""), t.Context()
	must(l.Run(ctx, order("once", testapp.Work{}), nil)) // so that the store exists
	const id = "0123456789abcdef0123456789abcdef"
	store := func(subject string, data []byte) { must(l.broker.JetStream().Publish(ctx, subject, data)) }

	store("toolfab.jobs.held."+id, must(os.ReadFile("testdata/spec-1.json")))
	check(t, l.Release(ctx, id, nil, nil, false), nil)
	if job := must(l.Wait(ctx, id, nil)); job.Runs[0].Reply.Text() != "kept" {
		t.Errorf("got %+v", job)
	}
	store("toolfab.jobs.record."+id, must(os.ReadFile("testdata/record-1.json")))
	if results := must(must(l.Get(ctx, id)).Results()); string(results["old"].Result) != `"kept"` {
		t.Errorf("got %+v", results)
	}
	store("toolfab.jobs.event."+id+".1", must(os.ReadFile("testdata/event-1.json")))
	if notice := must(l.LastNotice(ctx, id)); notice.Method != service.Progress || notice.Params.Text("message") != "half" {
		t.Errorf("got %+v", notice)
	}
	store("toolfab.jobs.record."+id, []byte(`{"format":3,"runs":{}}`))
	if _, err := l.Get(ctx, id); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("got %v", err)
	}
	if _, err := l.List(ctx, 10); err == nil || !strings.Contains(err.Error(), "upgrade toolfab") {
		t.Errorf("the list gave %v", err)
	}
}

func TestRunEndsWithNoDispatcher(t *testing.T) {
	t.Parallel()
	l := newLab(t, "")
	must(l.Run(t.Context(), order("once", testapp.Work{}), nil)) // so that the store exists
	l.dispatcher.Close()
	o := order("once", testapp.Work{})
	o.Timeout = time.Millisecond
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	if _, err := l.Run(ctx, o, nil); err == nil || !strings.Contains(err.Error(), "past its timeout") {
		t.Errorf("got %v", err)
	}
}

func TestWaitingJobsLeaveTheirArgumentsInTheStore(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, "worker: {max_calls: 1}"), t.Context()
	l.until(t, must(l.Submit(ctx, order("once", testapp.Work{Millis: 600_000}))), jobs.Noticed)
	reads := must(l.broker.Conn().SubscribeSync("$JS.API.CONSUMER.CREATE.OBJ_toolfab_job_blobs.>"))
	large := order("echo", map[string]any{"text": strings.Repeat("x", 1<<20)})
	large.Timeout = time.Second
	job := must(l.Run(ctx, large, nil))
	if n, _, _ := reads.Pending(); job.Status != jobs.Failed || n != 0 {
		t.Errorf("the job is %s, and its arguments were read %d times", job.Status, n)
	}
	must(l.Request(ctx, job.ID))
	must(reads.NextMsg(time.Minute)) // a read does show there
}

func TestStoredJobWithHosts(t *testing.T) {
	t.Parallel()
	l, ctx := newLab(t, ""), t.Context()
	must(l.Run(ctx, order("echo", map[string]string{"text": "x"}), nil)) // so that the store exists
	const id = "0123456789abcdef0123456789abcdef"
	must(l.broker.JetStream().Publish(ctx, "toolfab.jobs.spec."+id, must(os.ReadFile("testdata/spec-2.json"))))
	results := must(must(l.Wait(ctx, id, nil)).Results())
	if got := string(results["east,west"].Result); got != `{"r1":{"error":"worker east is away"},"r2":{"error":"worker west is away"}}` {
		t.Errorf("got %+v", results)
	}
}
