package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	progressEvery = 2 * time.Second
	// A request is read again now and then, in case the news of its decision was
	// lost. However many wait, a gateway makes about one such read in each pollGap.
	minPoll, pollGap = 2 * time.Second, 100 * time.Millisecond
)

func (d *Desk) pollPause() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	return max(minPoll, time.Duration(len(d.rooms))*pollGap)
}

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
	var ticks <-chan time.Time
	if tick != nil {
		ticks = time.Tick(progressEvery)
	}
	var pending *Request
	poll := time.NewTimer(0)
	defer poll.Stop()
	for {
		select {
		case <-changes:
		case <-poll.C:
		case <-ticks:
			if pending != nil {
				tick(pending)
			}
			continue
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-d.ctx.Done():
			return nil, errClosed
		}
		switch r, err := d.Get(ctx, id); {
		case errors.Is(err, ErrNotFound) || err == nil && r.Status != Pending:
			return r, err
		case err != nil: // the broker is away for now
			poll.Reset(minPoll)
		default:
			if pending == nil && tick != nil {
				tick(r)
			}
			pending = r
			poll.Reset(min(d.pollPause(), time.Until(r.Expires)))
		}
	}
}

// Wait answers a call once its request is decided, or at the deadline unless
// that is zero. If it is approved, it claims it and passes the call to the chain again.
func (d *Desk) Wait(ctx context.Context, req *service.Request, id string, deadline time.Time, chain service.Handler) (*service.Reply, error) {
	room, leave := d.enter(id)
	defer leave()
	waiting := ctx
	if !deadline.IsZero() && !req.Door.Attended {
		var cancel context.CancelFunc
		waiting, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	progress := &progress{req: req}
	r, err := d.Await(waiting, id, progress.waiting)
	if err != nil {
		r = d.leave(ctx, req, id)
		if r != nil {
			r.Note(req.Call)
		}
		if r == nil || r.open() {
			return refuse(req, service.Held, "The call has not run: it still awaits approval %s. Make the same call again to go on waiting.", id)
		}
		return r.Refuse(req)
	}
	r.Note(req.Call)
	switch {
	case r.Status == Approved:
		return d.run(ctx, progress.after(), id, room, chain)
	case r.Status == Denied && !r.Closed:
		heard := *r
		heard.close()
		_ = d.put(ctx, &heard) // at worst the next identical call hears the denial too
	}
	return r.Refuse(req)
}

// leave notes that a call has stopped waiting. It returns the request as it
// then is, or nil if the broker fails.
func (d *Desk) leave(ctx context.Context, req *service.Request, id string) *Request {
	gone := ctx.Err() != nil && d.ctx.Err() == nil
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	if gone && req.Door.Attended {
		_ = d.Withdraw(ctx, id, req.Caller) // else it is left like any other
	}
	r, err := d.markLeft(ctx, id, req.Call)
	if err != nil {
		return nil
	}
	return r
}

// Covers reports whether a later round of a call may run under the approval of
// its first. Each may do so once, on any gateway.
func (d *Desk) Covers(ctx context.Context, c *service.Call) (bool, error) {
	if c.Approval == "" {
		return false, nil
	}
	fresh, err := d.spendRound(ctx, c.Approval, c.Round)
	if err != nil {
		return false, unavailable(err)
	}
	return fresh, nil
}

// Refuse answers a call that cannot run under a request which is settled.
func (r *Request) Refuse(req *service.Request) (*service.Reply, error) {
	switch {
	case r.Status == Approved:
		return refuse(req, service.Joined, "Approval %s was used by an identical call, which has run. This one was not run again.", r.ID)
	case r.Withdrawn:
		return refuse(req, r.Outcome(), "The call has not run: its request for approval, %s, was withdrawn. Make the same call again to ask anew.", r.ID)
	case r.Status == Denied:
		return refuse(req, r.Outcome(), "The call has not run: %s denied approval %s. Reason: %s", r.DecidedBy, r.ID, cmp.Or(r.Reason, "none given."))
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
func (d *Desk) run(ctx context.Context, req *service.Request, id string, room *room, chain service.Handler) (*service.Reply, error) {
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
	granted := false
	r, err := d.update(ctx, id, func(r *Request) error {
		if granted = r.open(); !granted { // it was used, revoked or expired meanwhile
			return errUnchanged
		}
		r.close()
		return nil
	})
	if err == nil && granted {
		err = d.flush()
	}
	if err != nil {
		return nil, unavailable(err)
	}
	r.Note(c)
	if !granted {
		return r.Refuse(req)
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
	r, err = d.update(ctx, id, func(r *Request) error {
		switch first = !r.Claimed; {
		case !first:
			return errUnchanged
		case r.Status == Pending:
			return fmt.Errorf("approval %s is still pending", id)
		}
		r.Claimed, r.Granted = true, r.open()
		r.close()
		return nil
	})
	if err == nil && first && r.Granted {
		// A failed claim is made again, and would then write no audit line.
		if err := d.flush(); err != nil {
			d.log.Warn("an approval is used, but a power loss could undo that", "id", id, "error", err)
		}
	}
	return r, first && err == nil, err
}
