package approval

import (
	"context"
	"errors"
	"time"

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
	if r = d.rooms[id]; r == nil {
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
			if wait = min(wait, time.Until(r.Expires)); tick != nil {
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

type noWaitKey struct{}

// WithoutWaiting makes a call that needs approval fail at once with a
// [*HeldError]. Once [Desk.Await] returns, the same call made again, through
// any gateway, runs or is refused.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, noWaitKey{}, true)
}

// A HeldError reports a call that awaits a decision.
type HeldError struct{ Request *Request }

func (e *HeldError) Error() string { return "the call awaits approval " + e.Request.ID }
