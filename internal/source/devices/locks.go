package devices

import (
	"context"
	"sync"
)

// Locks give each device to one call at a time. They outlive a [Service], whose
// calls go on after a reload has replaced it. The zero value is ready to use.
type Locks struct {
	mu    sync.Mutex
	inUse map[lockKey]chan struct{} // each is closed when its device is free
}

type lockKey struct{ service, host string }

func (l *Locks) lock(ctx context.Context, device lockKey) error {
	for {
		l.mu.Lock()
		if l.inUse == nil {
			l.inUse = map[lockKey]chan struct{}{}
		}
		free, taken := l.inUse[device]
		if !taken {
			l.inUse[device] = make(chan struct{})
		}
		l.mu.Unlock()
		if !taken {
			return nil
		}
		select {
		case <-free:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (l *Locks) unlock(device lockKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	close(l.inUse[device])
	delete(l.inUse, device)
}
