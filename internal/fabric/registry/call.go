package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

// Failures of the path to a worker, as opposed to the worker's own answers.
var (
	// ErrNotSent means that the worker did not get this request.
	ErrNotSent = service.Errorf(service.CodeUnavailable, "it cannot be reached, and the call did not run")
	// ErrLost means that the request went out, and no outcome will come back.
	ErrLost = service.Errorf(service.CodeOutcomeUnknown, "contact was lost, and the outcome is unknown")
)

// A call waits for its outcome.
type call struct {
	worker  *Worker
	pipe    wire.Pipe
	limit   int
	memory  *limit.Claim
	notices *notices // nil if nobody listens
	givenUp <-chan struct{}

	// Guarded by the registry's mutex.
	probeAt time.Time // zero until the request is out
	// held means that the worker cannot have started it, as it must ask first.
	held bool

	done    chan struct{}
	outcome []byte
	err     error
}

// Call runs one round of a request on one worker.
func (r *Registry) Call(ctx context.Context, w *Worker, req *service.Request) (*service.Reply, error) {
	deadline, _ := ctx.Deadline()
	return r.CallOnce(ctx, w, req, "", deadline)
}

// CallOnce is Call for a job. The worker runs a key at most once however often
// it is asked, carries on until the deadline whatever becomes of the context,
// and holds the outcome until [Registry.Forget].
func (r *Registry) CallOnce(ctx context.Context, w *Worker, req *service.Request, key string, deadline time.Time) (*service.Reply, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	e := wire.Envelope{Request: *req, Key: key, Listens: req.Sink != nil, Confirm: confirmation(req)}
	if !deadline.IsZero() {
		e.Timeout = max(time.Until(deadline), 1)
	}
	body, err := e.Encode()
	if err != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "the request is not JSON: %v", err)
	}
	c := r.begin(ctx, w, &e)
	w.calls.Add(1)
	defer w.calls.Add(-1)
	r.send(ctx, c, body)
	if err := c.wait(ctx, req); err != nil {
		r.finish(c, nil, err)
		c.pipe.Signal(wire.Cancel)
		return nil, err
	}
	if c.err != nil {
		c.pipe.Signal(wire.Cancel) // a worker that was only paused or cut off may yet hear it
		return nil, fmt.Errorf("worker %s: %w", w.Name, c.err)
	}
	return wire.ParseOutcome(c.outcome)
}

// confirmation says when a worker must ask before it starts a request.
func confirmation(req *service.Request) wire.Confirm {
	if req.Method != service.CallTool || (req.Call != nil && req.Call.Tool != nil && req.Call.Tool.ReadOnly()) {
		return wire.AfterPause
	}
	return wire.Always
}

// Forget tells a worker to cancel a durable call, or that its outcome is stored.
func (r *Registry) Forget(name, instance, key string) {
	frame := wire.Frame{Kind: wire.Forget, Total: len(key), Body: []byte(key)}
	_ = r.conn.Publish(wire.To(name, wire.Call, instance), frame.Append(nil)) // else it expires there
}

func (r *Registry) begin(ctx context.Context, w *Worker, e *wire.Envelope) *call {
	c := &call{worker: w, limit: r.opts.MaxResult, memory: e.Memory, givenUp: ctx.Done(), done: make(chan struct{})}
	// An earlier request may have started a durable call, or an earlier round.
	c.held = e.Confirm == wire.Always && e.Key == "" && e.State == "" && w.Info().confirms
	if e.Method == wire.GetCatalog || e.Method == wire.Control {
		c.limit = r.opts.MaxCatalog
	}
	if e.Listens {
		c.notices = &notices{ready: make(chan struct{}, 1)}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lastCall++
	c.pipe = wire.Pipe{
		Conn: r.conn, Subject: w.subject, Caller: r.id, Call: r.lastCall, Link: w.link, Closed: c.done,
		Bounce: wire.Bounce + "." + r.id + "." + strconv.FormatUint(r.lastCall, 10),
	}
	r.calls[r.lastCall] = c
	return c
}

func (r *Registry) send(ctx context.Context, c *call, body wire.Message) {
	// While the broker is away the client would queue the request, to run at
	// some later time when nobody waits for it.
	if c.worker.gone.Load() || r.ctx.Err() != nil || !r.conn.IsConnected() {
		r.finish(c, nil, ErrNotSent)
	} else if err := c.pipe.Send(ctx, wire.Request, body); err != nil && ctx.Err() == nil {
		r.finish(c, nil, ErrNotSent)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	c.probeAt = time.Now().Add(wire.Pulse)
}

// wait passes on notices until the call is done, or else returns the context's error.
func (c *call) wait(ctx context.Context, req *service.Request) error {
	var ready chan struct{}
	if c.notices != nil {
		ready = c.notices.ready
	}
	for {
		select {
		case <-ready:
			c.notices.deliver(req.Sink)
		case <-c.done:
			if c.notices != nil {
				c.notices.deliver(req.Sink)
			}
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// finish ends a call, unless it has ended.
func (r *Registry) finish(c *call, outcome []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.finishLocked(c, outcome, err)
}

func (r *Registry) finishLocked(c *call, outcome []byte, err error) {
	if r.calls[c.pipe.Call] == c {
		delete(r.calls, c.pipe.Call)
		if c.held && errors.Is(err, ErrLost) {
			err = ErrNotSent
		}
		c.outcome, c.err = outcome, err
		close(c.done)
	}
}

func (r *Registry) lookup(number uint64) *call {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.calls[number]
}

func (r *Registry) receiveFrame(m *nats.Msg) {
	f, err := wire.ParseFrame(m.Data)
	if err != nil {
		return
	}
	c := r.lookup(f.Call)
	if c == nil || c.worker.Name != wire.Speaker(m.Subject) {
		return
	}
	c.worker.heard = time.Now() // its heartbeat may be in line behind such frames
	if f.Kind == wire.Outcome && f.Offset == 0 && f.Total <= c.limit+wire.HeadRoom {
		if err := c.memory.Cover(f.Total); err != nil {
			r.finish(c, nil, err)
			return
		}
	}
	body, whole, err := c.pipe.Receive(f, c.limit+wire.HeadRoom)
	switch {
	case errors.Is(err, wire.ErrTooLarge):
		r.finish(c, nil, service.Exceeded("limits.result", service.CodeInternal, "the result is larger than %d bytes (limits.result)", c.limit))
	case err != nil || f.Kind == wire.Unknown:
		r.finish(c, nil, ErrLost)
	case f.Kind == wire.Ready:
		r.confirm(c)
	case whole && f.Kind == wire.Outcome:
		r.finish(c, body, nil)
	case whole && f.Kind == wire.Notice && c.notices != nil:
		c.notices.add(body)
	}
}

// confirm lets a worker start a call, unless its caller has given up.
func (r *Registry) confirm(c *call) {
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-c.givenUp:
	case <-c.done:
	default:
		c.held = false
		c.pipe.Signal(wire.Start)
	}
}

func (r *Registry) receiveBounce(m *nats.Msg) {
	number, _ := strconv.ParseUint(wire.Name(m.Subject, 3), 10, 64)
	if c := r.lookup(number); c != nil {
		if !c.worker.doubted.Swap(true) {
			r.changed.Fire()
		}
		r.finish(c, nil, ErrNotSent)
	}
}

// probe keeps long calls alive at their workers, and finds those whose request
// or outcome was lost on the way.
func (r *Registry) probe(now time.Time) {
	// Outside the lock: a hung service may have thousands, and every new call needs it.
	for _, c := range r.dueForProbe(now) {
		c.pipe.Signal(wire.Probe)
	}
}

func (r *Registry) dueForProbe(now time.Time) (due []*call) {
	connected := r.conn.IsConnected()
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		switch {
		case c.probeAt.IsZero() || now.Before(c.probeAt):
		case c.worker.gone.Load(): // not at once: a bounce may yet say that it never ran
			r.finishLocked(c, nil, ErrLost)
		case connected:
			c.probeAt = now.Add(wire.Pulse)
			due = append(due, c)
		}
	}
	return due
}

func (r *Registry) failCalls() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.calls {
		r.finishLocked(c, nil, ErrLost)
	}
}

// maxBacklog bounds, in bytes, the notices that wait for one slow caller.
const maxBacklog = 4 << 20

// notices carries a call's notices from the registry's loop, which must not
// wait, to the goroutine that made the call.
type notices struct {
	ready chan struct{}

	mu      sync.Mutex
	backlog [][]byte
	size    int
}

// add drops the oldest notices to make room, since later progress replaces them.
func (n *notices) add(body []byte) {
	n.mu.Lock()
	for len(n.backlog) > 0 && n.size+len(body) > maxBacklog {
		n.size, n.backlog = n.size-len(n.backlog[0]), n.backlog[1:]
	}
	n.backlog, n.size = append(n.backlog, body), n.size+len(body)
	n.mu.Unlock()
	select {
	case n.ready <- struct{}{}:
	default:
	}
}

func (n *notices) deliver(sink func(service.Notice)) {
	n.mu.Lock()
	backlog := n.backlog
	n.backlog, n.size = nil, 0
	n.mu.Unlock()
	for _, body := range backlog {
		var notice service.Notice
		if json.Unmarshal(body, &notice) != nil {
			continue
		}
		// A worker may send only notices that are about its call.
		switch notice.Method {
		case service.Progress, service.Log, service.Subscribed, service.ResourceUpdated:
			sink(notice)
		}
	}
}

// An Outcome is how a request ended on one worker.
type Outcome struct {
	Reply *service.Reply `json:"reply,omitempty"`
	Err   *service.Error `json:"error,omitempty"`
}

// NewOutcome pairs what a handler returned.
func NewOutcome(reply *service.Reply, err error) Outcome {
	if err != nil {
		return Outcome{Err: service.AsError(err)}
	}
	return Outcome{Reply: reply}
}

// Failed reports a protocol error or a tool's own.
func (o Outcome) Failed() bool { return o.Err != nil || (o.Reply != nil && o.Reply.Failed()) }

// A View is an outcome in NorFab's terms.
type View struct {
	Result json.RawMessage `json:"result"`
	Failed bool            `json:"failed"`
	Errors []string        `json:"errors"`
}

// View gives a success's value as its result, and a failure's text as its error.
func (o Outcome) View() View {
	view := View{Result: json.RawMessage("null"), Failed: o.Failed(), Errors: []string{}}
	switch {
	case o.Err != nil:
		view.Errors = []string{o.Err.Message}
	case view.Failed:
		view.Errors = []string{o.Reply.Text()}
		if value := o.Reply.Result.Get("structuredContent"); value != nil {
			view.Result = value
			view.Errors[0] = strings.TrimSuffix(view.Errors[0], "\n"+string(value)) // the copy for clients that read only text
		} else if o.Reply.Output != nil {
			view.Result = o.Reply.Output
		}
	case o.Reply != nil:
		view.Result = o.Reply.Value()
	}
	return view
}

// CallEach runs a request on several workers at once, declining their questions.
func (r *Registry) CallEach(ctx context.Context, workers []*Worker, req *service.Request) []Outcome {
	outcomes := make([]Outcome, len(workers))
	var calls sync.WaitGroup
	for i, w := range workers {
		call := func(ctx context.Context, req *service.Request) (*service.Reply, error) { return r.Call(ctx, w, req) }
		calls.Go(func() { outcomes[i] = NewOutcome(service.Converse(ctx, call, req, service.Decline)) })
	}
	calls.Wait()
	return outcomes
}
