package worker

import (
	"context"
	"sync/atomic"
)

// maxSpare bounds the goroutines that wait for another call.
const maxSpare = 16

// runners reuses the goroutines of finished calls, since growing a new one's
// stack costs a tenth of a small call. A call never waits for one.
type runners struct {
	next  chan func()
	spare atomic.Int32
}

// start runs f on a goroutine, which then waits for more until the context ends.
func (r *runners) start(ctx context.Context, f func()) {
	select {
	case r.next <- f:
	default:
		go r.run(ctx, f)
	}
}

func (r *runners) run(ctx context.Context, f func()) {
	for ; f != nil; f = r.await(ctx) {
		f()
	}
}

func (r *runners) await(ctx context.Context) func() {
	defer r.spare.Add(-1)
	if r.spare.Add(1) > maxSpare {
		return nil
	}
	select {
	case f := <-r.next:
		return f
	case <-ctx.Done():
		return nil
	}
}
