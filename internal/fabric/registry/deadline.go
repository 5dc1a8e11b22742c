package registry

import (
	"context"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// Timeout is the longest that any of the workers gives a call to a service.
func Timeout(name string, workers ...*Worker) (longest time.Duration) {
	for _, w := range workers {
		longest = max(longest, w.Info().Services[name].Timeout)
	}
	return longest
}

// withTimeout holds a call to the deadline that its workers announced, so that
// it also covers the wait for a slot, and a worker that never answers.
func withTimeout(ctx context.Context, name string, workers ...*Worker) (context.Context, context.CancelFunc) {
	timeout := Timeout(name, workers...)
	if timeout == 0 { // they have just dropped the service, and will say so
		timeout = fetchTimeout
	}
	return context.WithTimeoutCause(ctx, timeout, tooSlow(timeout))
}

// tooSlow is worded only if it comes to pass, since every call has one.
type tooSlow time.Duration

func (t tooSlow) Error() string { return t.Unwrap().Error() }

func (t tooSlow) Unwrap() error {
	return service.Errorf(service.CodeTimeout, "the call took longer than %v (the service's timeout, or its worker's limits.call_time)", time.Duration(t))
}
