package publish

import (
	"errors"
	"runtime/debug"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/service"
)

// An Open is a request that counts against its caller's share of limits.calls.
type Open struct {
	// Memory is for its [service.Request].
	Memory *limit.Claim

	calls *limit.Calls // nil if it was refused
	owner string
}

// Enter counts a request of any door as open, unless its caller has too many.
// Leave must follow once the response has been written.
func (p *Publisher) Enter(caller service.Caller) (Open, error) {
	owner := caller.Owner()
	if !p.calls.Enter(owner) {
		return Open{}, busy{p.Busy(caller)}
	}
	return Open{p.config.Memory.Claim(owner), p.calls, owner}, nil
}

// Leave ends what Enter began. It does nothing for the zero value.
func (o Open) Leave() {
	if o.calls != nil {
		o.Memory.Release()
		o.calls.Leave(o.owner)
	}
}

// ErrBusy matches the error of a request that found no place, and so met no guard.
var ErrBusy = errors.New("too many open requests")

// busy is worded as the error that it wraps, and matches [ErrBusy].
type busy struct{ error }

func (b busy) Unwrap() []error { return []error{b.error, ErrBusy} }

// Busy reports one request too many, and returns its error.
func (p *Publisher) Busy(caller service.Caller) *service.Error {
	key, most := "limits.calls", p.config.MaxCalls
	if room := p.config.Memory.MaxCalls(); room < most {
		key, most = "limits.memory", room
	}
	p.Hit(key, caller)
	return service.Errorf(service.CodeUnavailable, "the gateway takes %d open requests (%s), and your share or this service's is used: try again later", most, key)
}

// Hit reports that a caller has met a limit.
func (p *Publisher) Hit(key string, caller service.Caller) {
	p.config.Hits.Hit(key, "user", caller.User)
}

// Exceeded reports the limit that caused an error, if one did.
func (p *Publisher) Exceeded(err error, caller service.Caller) {
	if key := service.LimitOf(err); key != "" {
		p.Hit(key, caller)
	}
}

// Crashed logs a panic that a door has just recovered from, and returns the
// request's error.
func (p *Publisher) Crashed(cause any) *service.Error {
	p.config.Log.Error("a request panicked", "panic", cause, "stack", string(debug.Stack()))
	return service.Errorf(service.CodeInternal, "the request crashed: see the gateway's log")
}
