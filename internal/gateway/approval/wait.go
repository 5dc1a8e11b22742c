package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/service"
)

// pollEvery paces progress, and catches a change whose announcement was lost.
const pollEvery = 2 * time.Second

// A room is where this gateway's identical calls wait. One runs for them all.
type room struct {
	service.Signal
	guests int
	turn   chan struct{} // holds a token until a guest takes its turn to run
	ran    bool
	reply  *service.Reply
	err    error
}

func (d *Desk) enter(id string) (r *room, leave func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	r = d.rooms[id]
	if r == nil {
		r = &room{turn: make(chan struct{}, 1)}
		r.turn <- struct{}{}
		d.rooms[id] = r
	}
	r.guests++
	return r, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if r.guests--; r.guests == 0 {
			delete(d.rooms, id)
		}
	}
}

var errClosed = errors.New("the gateway is stopping")

// Await blocks until a request is decided or expires, calling tick, which may
// be nil, at first and then now and again.
func (d *Desk) Await(ctx context.Context, id string, tick func(*Request)) (*Request, error) {
	room, leave := d.enter(id)
	defer leave()
	changes, stop := service.Changes(room.Watch)
	defer stop()
	for {
		wait := pollEvery
		// Any other error is a broker that is away for now.
		if r, err := d.get(ctx, id); errors.Is(err, ErrNotFound) || err == nil && r.Status != Pending {
			return r, err
		} else if err == nil {
			wait = min(wait, time.Until(r.Expires))
			if tick != nil {
				tick(r)
			}
		}
		select {
		case <-changes:
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-d.ctx.Done():
			return nil, errClosed
		}
	}
}

// Wait answers a call once its request is decided. If that is approved, it
// claims it and passes the call to the chain again.
func (d *Desk) Wait(ctx context.Context, req *service.Request, id string, chain service.Handler) (*service.Reply, error) {
	room, leave := d.enter(id)
	defer leave()
	progress := &progress{req: req}
	r, err := d.Await(ctx, id, progress.waiting)
	if err != nil {
		return refuse(req, service.Held, "The call has not run: it still awaits approval %s. Make the same call again to go on waiting.", id)
	}
	req.Call.Approver = r.DecidedBy
	switch r.Status {
	case Approved:
		return d.run(ctx, progress.after(), r, room, chain)
	case Denied:
		_ = d.close(ctx, *r) // at worst the next identical call hears the denial too
	}
	return r.Refuse(req)
}

// Covers reports whether a call may run under an approval that it has. Each of
// its later rounds may do so once, on any gateway.
func (d *Desk) Covers(ctx context.Context, c *service.Call) (bool, error) {
	if c.Granted || c.Approval == "" {
		return c.Granted, nil
	}
	fresh, err := d.spendRound(ctx, c.Approval, c.Round)
	if err != nil {
		return false, unavailable(err)
	}
	return fresh, nil
}

// Refuse answers a call that cannot run under a request which is settled.
func (r *Request) Refuse(req *service.Request) (*service.Reply, error) {
	switch r.Status {
	case Approved:
		return refuse(req, service.Joined, "Approval %s was used by an identical call, which has run. This one was not run again.", r.ID)
	case Denied:
		return refuse(req, service.Denied, "The call has not run: %s denied approval %s. Reason: %s", r.DecidedBy, r.ID, cmp.Or(r.Reason, "none given."))
	}
	return refuse(req, service.Expired, "The call has not run: approval %s expired. Make the same call again to ask anew.", r.ID)
}

func refuse(req *service.Request, outcome service.Outcome, format string, args ...any) (*service.Reply, error) {
	req.Call.Outcome = outcome
	return service.Reject(req, service.Forbidden, fmt.Sprintf(format, args...))
}

func unavailable(err error) error {
	return service.Errorf(service.CodeUnavailable, "the call has not run: it needs approval, and the broker failed: %v", err)
}

// run uses up an approval. The identical calls in the room share the result.
func (d *Desk) run(ctx context.Context, req *service.Request, r *Request, room *room, chain service.Handler) (*service.Reply, error) {
	c := req.Call
	select {
	case <-room.turn:
		defer func() { room.turn <- struct{}{} }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if room.ran {
		c.Outcome = service.Joined
		return room.reply, room.err
	}
	err := error(store.ErrConflict)
	if !r.Closed {
		err = d.close(ctx, *r)
	}
	if errors.Is(err, store.ErrConflict) {
		return r.Refuse(req)
	} else if err != nil {
		return nil, unavailable(err)
	}
	c.Grant()
	reply, err := chain(ctx, req)
	if ctx.Err() == nil && (err != nil || !reply.NeedsInput() && reply.Task == nil) {
		room.ran, room.reply, room.err = true, reply, err
	}
	return reply, err
}

// progress tells a caller that its call is held.
type progress struct {
	req   *service.Request
	ticks int
}

// waiting reports a number that grows but stays below one, where a tool's own
// progress usually starts.
func (p *progress) waiting(r *Request) {
	if p.req.Meta.Get("progressToken") == nil {
		return
	}
	p.ticks++
	p.req.Notify(service.NewProgress(float64(p.ticks)/1e6, 0, r.Waiting()))
}

// Waiting tells a caller what its call waits for.
func (r *Request) Waiting() string {
	return fmt.Sprintf("Waiting for approval %s by %s", r.ID, strings.Join(r.Approvers, ", "))
}

// after is the request for the tool. Progress must grow, so the tool's report
// of zero is dropped.
func (p *progress) after() *service.Request {
	if p.ticks == 0 {
		return p.req
	}
	req := *p.req
	req.Sink = func(n service.Notice) {
		if n.Method != service.Progress || string(n.Params.Get("progress")) != "0" {
			p.req.Notify(n)
		}
	}
	return &req
}

// Claim closes a request that is no longer pending, for the one task that waits
// for it. Every claim gets the same answer, so a gateway may finish what another
// began, and only one is the first.
func (d *Desk) Claim(ctx context.Context, id string) (r *Request, first bool, err error) {
	err = store.RetryOnConflict(ctx, func() (err error) {
		first = false
		switch r, err = d.get(ctx, id); {
		case err != nil || r.Claimed:
			return err
		case r.Status == Pending:
			return fmt.Errorf("approval %s is still pending", id)
		}
		r.Claimed, r.Granted, first = true, r.Status == Approved && !r.Closed, true
		return d.close(ctx, *r)
	})
	return r, first && err == nil, err
}

// Withdraw denies a caller's own request and closes it, so that the same call
// can ask anew.
func (d *Desk) Withdraw(ctx context.Context, id string, by service.Caller) error {
	r, err := d.Decide(ctx, id, by, Denied, "The caller withdrew it.")
	if err != nil {
		return err
	}
	return d.close(ctx, *r)
}
