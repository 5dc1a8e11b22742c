package audit

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	maxName   = 1024
	maxClient = 256
	maxOpen   = 10_000
	maxHosts  = 1000
)

// A Recorder gives each call an identity and one event at its end, however
// many rounds it takes.
type Recorder struct {
	Log *Log
	// Arguments returns what may be recorded of a request's arguments, or nil.
	Arguments func(*service.Request) json.RawMessage
	// Error returns what may be recorded of a failure's text, or "". It may be nil.
	Error func(*service.Request, *service.Reply, error) string
	// AnswerTime is how long a question waits before its call is unanswered.
	AnswerTime time.Duration
	// Resumed tells the other gateways that a call of theirs went on here, for
	// them to [Recorder.Forget] it. It may be nil.
	Resumed func(round string)

	count atomic.Uint64

	mu   sync.Mutex
	open map[string]*openCall // by the round that asked
}

type openCall struct {
	event Event
	timer *time.Timer
}

// Record is the chain's audit step. It gives a call its id, and writes its line
// unless it is held for approval.
func (r *Recorder) Record(next service.Handler) service.Handler {
	prefix := strings.ToLower(rand.Text()[:10]) + "-"
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		c := req.Call
		if c.ID == "" {
			c.ID, c.Started = prefix+strconv.FormatUint(r.count.Add(1), 36), time.Now()
			if req.State == "" && len(r.Log.listening()) > 0 {
				r.Log.add(new(describe(req)))
			}
		} else if c.Granted && !c.Repeat {
			r.tell(describe(req))
		}
		reply, err := next(ctx, req)
		if err != nil || reply.Hold == nil {
			r.End(ctx, req, reply, err)
		} else {
			held := describe(req)
			held.Decision = service.DecisionPending
			r.tell(held)
		}
		return reply, err
	}
}

// End writes the line of a round that has its answer, unless that is done. If
// the answer is a question, the line waits to see whether anyone answers.
func (r *Recorder) End(ctx context.Context, req *service.Request, reply *service.Reply, err error) {
	c := req.Call
	if c.Audited {
		return
	}
	c.Audited = true
	e := describe(req)
	e.DurationMS, e.Arguments = float64(time.Since(c.Started).Microseconds())/1000, r.Arguments(req)
	e.Masked = e.Arguments != nil && !bytes.Equal(e.Arguments, req.Args) && !bytes.Equal(service.Canonical(e.Arguments), service.Canonical(req.Args))
	if err == nil && reply.NeedsInput() {
		r.await(roundID(c.ID, c.Round), e)
		return
	}
	e.Outcome, e.Code = outcome(ctx, c, reply, err)
	if e.Outcome != service.OK && r.Error != nil {
		e.Error = r.Error(req, reply, err)
	}
	if c.Repeat {
		e.Elsewhere = true
		r.tell(e)
		return
	}
	r.Log.add(&e)
}

// tell gives the listeners an event that is not for the file.
func (r *Recorder) tell(e Event) {
	for _, heard := range r.Log.listening() {
		(*heard)(e)
	}
}

// Answered drops the line that waited for the answer which a round brings, on
// whichever gateway it is.
func (r *Recorder) Answered(c *service.Call) {
	if round := roundID(c.ID, c.Round-1); r.take(round) == nil && r.Resumed != nil {
		r.Resumed(round)
	}
}

func roundID(id string, round int) string { return id + "/" + strconv.Itoa(round) }

func describe(req *service.Request) Event {
	c, name := req.Call, req.Name
	if req.Method != service.CallTool {
		name = secret.Text(name)
	}
	client, hosts := cmp.Or(req.Caller.Client, req.Door.Agent), c.Hosts
	if len(hosts) > maxHosts { // a part would pass for all
		hosts = nil
	}
	return Event{
		Version: version, Time: c.Started.Truncate(time.Microsecond), ID: c.ID, User: req.Caller.User, Groups: req.Caller.Groups, Client: client[:min(len(client), maxClient)],
		Method: req.Method, Service: req.Service, Tool: name[:min(len(name), maxName)], Hosts: hosts,
		Rule: c.Rule, Redacted: slices.Compact(c.Redacted), Observed: c.Observed, Approval: c.Approval, Approver: c.Approver, Job: c.Job,
		Decision: c.Decision, WithdrawnBy: c.WithdrawnBy, Parent: c.Parent, Preview: c.Preview,
	}
}

func outcome(ctx context.Context, c *service.Call, reply *service.Reply, err error) (service.Outcome, int) {
	switch {
	case c.Outcome != "":
		return c.Outcome, 0
	case err != nil && errors.Is(ctx.Err(), context.Canceled):
		return service.Cancelled, 0
	case err != nil:
		return service.Errored, service.AsError(err).Code
	case reply.Refusal == service.BadArguments:
		return service.Invalid, 0
	case reply.Refusal == service.RateLimited:
		return service.Limited, 0
	case reply.Failed():
		return service.Failed, 0
	}
	return service.OK, 0
}

// await keeps the event of a call that asked a question, in case nobody answers.
func (r *Recorder) await(round string, e Event) {
	e.Outcome = service.Unanswered
	r.mu.Lock()
	full := len(r.open) >= maxOpen
	if !full {
		if r.open == nil {
			r.open = map[string]*openCall{}
		}
		r.open[round] = &openCall{e, time.AfterFunc(r.AnswerTime, func() { r.giveUp(round) })}
	}
	r.mu.Unlock()
	if full {
		r.Log.add(&e)
	}
}

func (r *Recorder) take(round string) *openCall {
	r.mu.Lock()
	defer r.mu.Unlock()
	open := r.open[round]
	if open != nil {
		open.timer.Stop()
		delete(r.open, round)
	}
	return open
}

func (r *Recorder) giveUp(round string) {
	if open := r.take(round); open != nil {
		r.Log.add(&open.event)
	}
}

// Forget leaves a call's record to the gateway that resumed it.
func (r *Recorder) Forget(round string) {
	if open := r.take(round); open != nil {
		r.tell(Event{ID: open.event.ID, Elsewhere: true})
	}
}

// Close records the calls that still wait for an answer, and closes the log.
func (r *Recorder) Close() {
	r.mu.Lock()
	open := r.open
	r.open = nil
	r.mu.Unlock()
	for _, c := range open {
		c.timer.Stop()
		r.Log.add(&c.event)
	}
	r.Log.SetOutput(nil)
}
