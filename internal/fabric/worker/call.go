package worker

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// maxWaiting bounds the calls beyond worker.max_calls: those that wait for
	// a slot, and subscriptions. As many again may be on their way in or out.
	maxWaiting = 16384
	// lease is how long a call outlives the last sign of its caller.
	lease = 2 * wire.Silence
)

type callID struct {
	caller string
	number uint64
}

// A call is one caller's wait for an outcome.
type call struct {
	id     callID
	pipe   wire.Pipe
	ctx    context.Context
	cancel context.CancelFunc

	// Guarded by the worker's mutex.
	lastSeen time.Time
	started  bool
	// confirmed is closed by the caller's Start. It is nil unless the call waits for that.
	confirmed chan struct{}
}

// A peer is a process that calls this worker.
type peer struct {
	link     *wire.Link
	lastSeen time.Time
}

// A question is a round that ended with its call parked. It is kept for a while,
// since a Cancel that crosses it means that nobody will answer.
type question struct {
	round   service.Request
	expires time.Time
}

// receive takes every frame, in order. It never waits.
func (w *Worker) receive(m *nats.Msg) {
	f, err := wire.ParseFrame(m.Data)
	if err != nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if f.Kind == wire.Forget {
		w.forget(string(f.Body))
		return
	}
	id := callID{f.Caller, f.Call}
	c := w.calls[id]
	switch {
	case c == nil && f.Kind == wire.Request && f.Offset == 0:
		c = w.open(id)
	case c == nil && f.Kind == wire.Probe:
		pipe := wire.Pipe{Conn: w.conn, Subject: w.replySubject(id), Call: id.number}
		pipe.Signal(wire.Unknown)
		return
	case c == nil && f.Kind == wire.Cancel:
		w.dropQuestion(id)
		return
	case c == nil:
		return
	}
	c.lastSeen = time.Now()
	if p := w.peers[id.caller]; p != nil {
		p.lastSeen = c.lastSeen
	}
	switch {
	case f.Kind == wire.Cancel:
		w.abandon(id, c)
	case c.started:
		c.receive(f)
	case f.Kind == wire.Probe: // the caller has sent all of the request
		w.refuse(id, c, wire.ErrBroken)
	default:
		w.assemble(id, c, f)
	}
}

// receive takes a frame that follows the request. The worker's mutex is held.
func (c *call) receive(f wire.Frame) {
	switch {
	case f.Kind == wire.Ack:
		_, _, _ = c.pipe.Receive(f, 0) // yields nothing
	case f.Kind == wire.Start && c.confirmed != nil:
		close(c.confirmed)
		c.confirmed = nil
	case f.Kind == wire.Probe && c.confirmed != nil:
		c.pipe.Signal(wire.Ready) // the first, or its answer, was lost
	}
}

func (w *Worker) replySubject(id callID) string {
	return wire.From(w.name, wire.Reply, wire.Token(id.caller))
}

func (w *Worker) open(id callID) *call {
	if w.peers[id.caller] == nil {
		w.peers[id.caller] = &peer{link: wire.NewLink()}
	}
	c := &call{id: id, pipe: wire.Pipe{Conn: w.conn, Subject: w.replySubject(id), Call: id.number, Link: w.peers[id.caller].link}}
	c.ctx, c.cancel = context.WithCancel(w.ctx)
	w.calls[id] = c
	return c
}

func (w *Worker) assemble(id callID, c *call, f wire.Frame) {
	body, whole, err := c.pipe.Receive(f, int(w.inv.Limits.Request)+wire.HeadRoom)
	switch {
	case err != nil:
		w.refuse(id, c, err)
	case len(w.calls) > w.inv.Worker.MaxCalls+2*maxWaiting:
		w.refuse(id, c, errTooMany)
	case whole:
		c.started = true
		w.runners.start(w.ctx, func() {
			w.serve(c, body)
			w.mu.Lock()
			defer w.mu.Unlock()
			w.end(id, c)
		})
	}
}

// refuse ends a call that has not started.
func (w *Worker) refuse(id callID, c *call, why error) {
	failure := w.notRun(why)
	if errors.Is(why, wire.ErrTooLarge) {
		failure = w.tooLarge()
	}
	_ = c.pipe.Send(c.ctx, wire.Outcome, wire.EncodeOutcome(nil, failure)) // if it is lost, the caller's next probe finds the call gone
	w.end(id, c)
}

func (w *Worker) notRun(why error) *service.Error {
	return service.Errorf(service.CodeUnavailable, "worker %s did not run the call: %v", w.name, why)
}

func (w *Worker) tooLarge() *service.Error {
	w.hits.Hit("limits.request")
	return service.Errorf(service.CodeInvalidRequest, "the request is larger than the %d bytes that worker %s takes (limits.request)", w.inv.Limits.Request, w.name)
}

// abandon cancels a call. One that has started ends when its handler returns.
func (w *Worker) abandon(id callID, c *call) {
	c.cancel()
	w.dropQuestion(id)
	if !c.started {
		w.end(id, c)
	}
}

// dropQuestion cancels the call that a round left parked, if it left one. The
// worker's mutex is held.
func (w *Worker) dropQuestion(id callID) {
	if q, ok := w.asked[id]; ok {
		delete(w.asked, id)
		go service.Abandon(w.ctx, service.Route(w.services), q.round) // which bounds its own time
	}
}

func (w *Worker) end(id callID, c *call) {
	c.cancel()
	delete(w.calls, id)
	if w.isDraining() {
		w.idle.Fire()
	}
}

// sweep cancels the calls of callers that died, and drops uncollected outcomes.
func (w *Worker) sweep(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, c := range w.calls {
		if now.Sub(c.lastSeen) > lease {
			w.abandon(id, c)
		}
	}
	maps.DeleteFunc(w.peers, func(_ string, p *peer) bool { return now.Sub(p.lastSeen) > lease })
	maps.DeleteFunc(w.asked, func(_ callID, q question) bool { return now.After(q.expires) })
	for key, run := range w.durable.runs {
		if now.After(run.expires) {
			w.forget(key)
		}
	}
}

// serve answers a whole request.
func (w *Worker) serve(c *call, body []byte) {
	var outcome wire.Message
	switch e, err := wire.ParseEnvelope(body); {
	case err != nil:
		outcome = wire.EncodeOutcome(nil, err)
	case len(e.Args) > int(w.inv.Limits.Request):
		outcome = wire.EncodeOutcome(nil, w.tooLarge())
	case e.Key != "":
		outcome = w.attach(c, e)
	default:
		if e.Listens {
			e.Sink = c.notify
		}
		e.Memory = w.memory.Claim(e.Caller.Owner())
		defer e.Memory.Release()
		reply, err := w.run(c.ctx, e, func(ctx context.Context) error { return w.confirm(ctx, c, e) })
		if err == nil && reply.Parked {
			w.noteQuestion(c, nextRound(e, reply))
		}
		outcome = wire.EncodeOutcome(reply, err)
	}
	if c.ctx.Err() == nil {
		_ = c.pipe.Send(c.ctx, wire.Outcome, outcome) // if it is lost, the caller's next probe finds the call gone
	}
}

func (w *Worker) noteQuestion(c *call, round service.Request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.asked[c.id] = question{round, time.Now().Add(lease)}
	if c.ctx.Err() != nil {
		w.dropQuestion(c.id)
	}
}

// nextRound is the least request that reaches a parked call.
func nextRound(e *wire.Envelope, reply *service.Reply) service.Request {
	return service.Request{
		Method: e.Method, Service: e.Service, Name: e.Name, Args: e.Args, Caller: e.Caller,
		Capabilities: e.Capabilities, State: reply.State,
	}
}

func (c *call) notify(n service.Notice) {
	if body, err := wire.Verbatim(n); err == nil && c.ctx.Err() == nil {
		_ = c.pipe.Send(c.ctx, wire.Notice, wire.Message{body}) // the outcome matters more
	}
}
