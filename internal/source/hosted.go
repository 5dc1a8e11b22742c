package source

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/journal"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// hosted is a service with its limits applied. It counts its calls, so that it can be drained.
type hosted struct {
	service.Service
	insight
	// outdated says why it serves although the inventory describes another.
	outdated atomic.Pointer[string]

	spec      json.RawMessage // nil if no inventory describes it
	handle    service.Handler
	successor service.Handler
	timeout   time.Duration
	tooSlow   error
	maxResult int
	confined  bool // it has a sandbox

	mu       sync.RWMutex
	calls    sync.WaitGroup
	retiring context.Context
	begin    context.CancelFunc
	closing  sync.Once
}

func (h *Host) hold(s service.Service, timeout time.Duration, limits inventory.Limits, spec json.RawMessage) *hosted {
	held := &hosted{
		Service: s, spec: spec, handle: h.wrap(s.Handle), successor: service.Route(h), timeout: timeout, maxResult: int(limits.Result),
		tooSlow: service.Exceeded("limits.call_time", service.CodeTimeout, "the call took longer than %v (the service's timeout, or limits.call_time)", timeout),
	}
	held.journal = journal.New()
	held.retiring, held.begin = context.WithCancel(context.Background())
	return held
}

// Timeout is how long a call may take. A worker tells the gateways.
func (h *hosted) Timeout() time.Duration { return h.timeout }

// Handle applies the service's timeout and the limit on results. For a remote
// call, the caller's registry also sets a deadline, from [hosted.Timeout].
func (h *hosted) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	if !h.enter() {
		return h.successor(ctx, req)
	}
	defer h.calls.Done()
	if req.Method == service.Subscribe {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(h.retiring, cancel)()
		return h.handle(ctx, req)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, h.timeout, h.tooSlow)
	defer cancel()
	reply, err := h.handle(ctx, req)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil && reply.Result.Size() > h.maxResult:
		return nil, service.Exceeded("limits.result", service.CodeInternal, "the result is larger than %d bytes (limits.result)", h.maxResult)
	}
	return reply, err
}

func (h *hosted) describedBy(spec inventory.Service) bool {
	return h != nil && bytes.Equal(h.spec, rawjson.Marshal(spec))
}

func (h *hosted) enter() bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	if h.retiring.Err() != nil {
		return false
	}
	h.calls.Add(1)
	return true
}

// retire closes the service once it is idle or the context has ended. A second
// call waits for the same closing.
func (h *hosted) retire(ctx context.Context) {
	h.mu.Lock()
	h.begin()
	h.mu.Unlock()
	idle := make(chan struct{})
	go func() { // ends with the last call, whose deadline bounds it
		h.calls.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-ctx.Done():
	}
	if closer, ok := h.Service.(io.Closer); ok {
		h.closing.Do(func() { closer.Close() })
	}
}

// down is a service that could not be made.
type down struct{ service.Offer }

func broken(cause error) service.Service {
	s := &down{}
	s.Publish(&service.Catalog{State: service.Down, Error: cause.Error()})
	return s
}

func (s *down) Handle(context.Context, *service.Request) (*service.Reply, error) {
	return nil, service.Errorf(service.CodeUnavailable, "the service is down: %s", s.Catalog().Error)
}
