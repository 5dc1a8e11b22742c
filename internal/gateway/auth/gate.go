package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	// SpreadTime is how long a change to [Users] takes to reach every gateway.
	SpreadTime = 750 * time.Millisecond
	pollEvery  = 500 * time.Millisecond
	// maxCutOff is how long a gateway trusts its copy while the broker is away.
	maxCutOff = 5 * time.Minute
)

const (
	errDisabled = Refusal("the user is disabled: ask the gateway's operator")
	errRevoked  = Refusal("the token was revoked: sign in again")
)

const notRun = "The call has not run: its user is disabled."

// A Gate is one gateway's copy of [Users], which it checks with no round trip.
// It follows the broker from its first use until Close. A nil gate admits everyone.
type Gate struct {
	*Users
	// Disabled is told of each user who has just been disabled. Set it before the first use.
	Disabled func(user string)

	log       *slog.Logger
	life      context.Context
	end       context.CancelFunc
	start     sync.Once
	following sync.WaitGroup
	tried     chan struct{} // closed after the first read
	copy      atomic.Pointer[denialsCopy]

	mu    sync.Mutex
	calls map[*context.CancelCauseFunc]string // under way, with their users
}

type denialsCopy struct {
	*denials
	revision uint64
	read     time.Time
	err      error // of the last try
}

// NewGate makes a gate, without contacting the broker.
func NewGate(users *Users, log *slog.Logger) *Gate {
	g := &Gate{Users: users, Disabled: func(string) {}, log: log, tried: make(chan struct{}), calls: map[*context.CancelCauseFunc]string{}}
	g.life, g.end = context.WithCancel(context.Background())
	g.copy.Store(&denialsCopy{denials: new(denials), err: errors.New("the broker has not answered yet")})
	return g
}

// Close stops following the broker.
func (g *Gate) Close() {
	g.end()
	g.start.Do(func() { close(g.tried) })
	g.following.Wait()
}

func (g *Gate) follow() {
	changed := make(chan struct{}, 1)
	sub, err := g.broker.Conn().Subscribe(denialsSubject, func(*nats.Msg) {
		select {
		case changed <- struct{}{}:
		default:
		}
	})
	if err == nil { // else polling alone serves
		defer sub.Unsubscribe() //nolint:errcheck // it fails only if the connection has closed
	}
	g.Refresh(g.life)
	close(g.tried)
	for ticks := time.Tick(pollEvery); ; g.Refresh(g.life) {
		select {
		case <-changed:
		case <-ticks:
		case <-g.life.Done():
			return
		}
	}
}

// Refresh reads the denials now, and ends what newly disabled users have under way.
func (g *Gate) Refresh(ctx context.Context) {
	next := &denialsCopy{read: time.Now()}
	next.denials, next.revision, next.err = g.read(ctx)
	g.mu.Lock()
	old := g.copy.Load()
	if next.err != nil || next.read.Before(old.read) && next.revision <= old.revision {
		next.denials, next.revision, next.read = old.denials, old.revision, old.read
	}
	g.copy.Store(next)
	var disabled []string
	for user, d := range next.Users {
		if !old.read.IsZero() && !d.At.Equal(old.Users[user].At) {
			disabled = append(disabled, user)
		}
	}
	for cancel, user := range g.calls {
		if slices.Contains(disabled, user) {
			(*cancel)(errDisabled)
		}
	}
	g.mu.Unlock()
	for _, user := range disabled {
		g.log.Info("a user was disabled", "user", user)
		g.Disabled(user)
	}
}

// Admit refuses a disabled user, what was issued before they were last
// disabled, and a revoked login. The time and the login may be zero.
func (g *Gate) Admit(ctx context.Context, user string, issued time.Time, login string) error {
	if g == nil {
		return nil
	}
	g.start.Do(func() { g.following.Go(g.follow) })
	c := g.copy.Load()
	if c.read.IsZero() {
		select {
		case <-g.tried:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		c = g.copy.Load()
	}
	switch d := c.Users[user]; {
	case d.InForce():
		return errDisabled
	case !issued.IsZero() && issued.Before(d.At), slices.ContainsFunc(c.Revoked[user], func(r revocation) bool { return r.Login == login }):
		return errRevoked
	case c.err != nil && time.Since(c.read) > maxCutOff:
		return fmt.Errorf("cannot tell who is disabled: %w", c.err)
	}
	return nil
}

// DisabledSince reports whether a user whom Admit has let in was disabled after a time.
func (g *Gate) DisabledSince(user string, t time.Time) bool {
	return t.Before(g.copy.Load().Users[user].At)
}

// Refuse is the step of the chain that stops a disabled user's call, such as a
// task that is approved after they have left.
func (g *Gate) Refuse(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if req.Caller.User != "" {
			if err := g.Admit(ctx, req.Caller.User, time.Time{}, ""); errors.Is(err, errDisabled) {
				req.Call.Outcome = service.Rejected
				return service.Reject(req, service.Forbidden, notRun)
			} else if err != nil {
				return nil, service.Errorf(service.CodeUnavailable, "the call has not run: %v", err)
			}
		}
		return next(ctx, req)
	}
}

// Interrupt cancels each call that runs or waits when its user is disabled.
func (g *Gate) Interrupt(next service.Handler) service.Handler {
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if g == nil || req.Caller.User == "" {
			return next(ctx, req)
		}
		ctx, cancel := context.WithCancelCause(ctx)
		g.mu.Lock()
		g.calls[&cancel] = req.Caller.User
		g.mu.Unlock()
		defer func() {
			g.mu.Lock()
			delete(g.calls, &cancel)
			g.mu.Unlock()
			cancel(nil)
		}()
		reply, err := next(ctx, req)
		if req.Call.Outcome == service.Held && errors.Is(context.Cause(ctx), errDisabled) { // it would say to call again
			return service.Reject(req, service.Forbidden, notRun)
		}
		return reply, err
	}
}
