package approval

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// Terms are what a rule demands of a call.
type Terms struct {
	Rule      string
	Approvers []string
	inventory.Approval
}

// Hold passes a request to next once it is approved, and refuses it otherwise.
// The caller must be signed in.
func (d *Desk) Hold(ctx context.Context, req *service.Request, terms Terms, next service.Handler) (*service.Reply, error) {
	c := service.CallFrom(ctx)
	if c.Approval != "" {
		if fresh, err := d.spendRound(ctx, c.Approval, c.Round); err != nil {
			return nil, unavailable(err)
		} else if fresh {
			return next(ctx, req)
		}
	}
	size := len(req.Args) + req.Answers.Size()
	if size > maxArguments {
		return refuse(c, req, service.Rejected, "This call needs approval, and its arguments are over the %d bytes that can be shown to an approver.", maxArguments)
	}
	if most := int(d.broker.Conn().MaxPayload()) - recordRoom; most > 0 && size > most {
		return refuse(c, req, service.Rejected, "This call needs approval, and its arguments are over the %d bytes that the broker's max_payload leaves for them.", most)
	}
	r, err := d.file(ctx, req, terms)
	if over, ok := errors.AsType[*overLimit](err); ok {
		c.Outcome = service.Limited
		return service.Throttle(req, over.wait, over.limit)
	} else if err != nil {
		return nil, unavailable(err)
	}
	c.Approval, c.Approver = r.ID, ""
	if r.Status == Pending && ctx.Value(noWaitKey{}) != nil {
		c.Outcome = service.Held
		return nil, &HeldError{r}
	}
	room, leave := d.enter(r.ID)
	defer leave()
	progress := &progress{req: req}
	if r, err = d.Await(ctx, r.ID, progress.waiting); err != nil {
		return refuse(c, req, service.Held, "The call has not run: it still awaits approval %s. Make the same call again to go on waiting.", c.Approval)
	}
	switch c.Approver = r.DecidedBy; r.Status {
	case Approved:
		return d.run(ctx, progress.after(), r, room, next)
	case Denied:
		_ = d.close(ctx, *r) // at worst the next identical call hears the denial too
	}
	return r.Refuse(c, req)
}

// Refuse answers a call that cannot run under a request which is settled.
func (r *Request) Refuse(c *service.Call, req *service.Request) (*service.Reply, error) {
	switch r.Status {
	case Approved:
		return refuse(c, req, service.Joined, "Approval %s was used by an identical call, which has run. This one was not run again.", r.ID)
	case Denied:
		return refuse(c, req, service.Denied, "The call has not run: %s denied approval %s. Reason: %s", r.DecidedBy, r.ID, cmp.Or(r.Reason, "none given."))
	}
	return refuse(c, req, service.Expired, "The call has not run: approval %s expired. Make the same call again to ask anew.", r.ID)
}

func refuse(c *service.Call, req *service.Request, outcome service.Outcome, format string, args ...any) (*service.Reply, error) {
	c.Outcome = outcome
	return service.Reject(req, service.Forbidden, fmt.Sprintf(format, args...))
}

func unavailable(err error) error {
	return service.Errorf(service.CodeUnavailable, "the call has not run: it needs approval, and the broker failed: %v", err)
}

// run uses up an approval. The identical calls in the room share the result.
func (d *Desk) run(ctx context.Context, req *service.Request, r *Request, room *room, next service.Handler) (*service.Reply, error) {
	c := service.CallFrom(ctx)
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
		return r.Refuse(c, req)
	} else if err != nil {
		return nil, unavailable(err)
	}
	reply, err := next(ctx, req)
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
