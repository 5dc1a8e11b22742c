// Package auth tells who sent a request, by a bearer token or an OIDC access token.
package auth

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"reflect"
	"strings"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// TokenVariable is the environment variable that holds a user's own token.
const TokenVariable = "TOOLFAB_TOKEN"

// ErrNoToken means that sign-in is on and a request has no bearer token.
var ErrNoToken = errors.New("sign-in is required: send the header Authorization: Bearer TOKEN")

// An Authenticator is safe for concurrent use.
type Authenticator struct {
	tokens   *Tokens
	log      *slog.Logger
	settings atomic.Pointer[settings]
}

type settings struct {
	inventory.Gateway
	verifier *verifier
}

// New makes an authenticator. The store may be nil if tokens are never turned on.
func New(gateway inventory.Gateway, tokens *Tokens, log *slog.Logger) *Authenticator {
	a := &Authenticator{tokens: tokens, log: log}
	a.settings.Store(new(settings))
	a.Reload(gateway)
	return a
}

// Reload puts new settings in force.
func (a *Authenticator) Reload(gateway inventory.Gateway) {
	old, next := a.settings.Load(), &settings{Gateway: gateway}
	if config := gateway.Auth.OIDC; reflect.DeepEqual(config, old.Auth.OIDC) {
		next.verifier = old.verifier
	} else if config != nil {
		next.verifier = newVerifier(*config)
	}
	a.settings.Store(next)
}

// Enabled reports whether callers must sign in.
func (a *Authenticator) Enabled() bool { return a.settings.Load().Auth.Enabled() }

// IsAdmin reports whether a caller is in one of the groups of auth.admins.
func (a *Authenticator) IsAdmin(c service.Caller) bool {
	return inventory.Among(c, nil, a.settings.Load().Auth.Admins)
}

// Identify names the holder of a token. With sign-in off, anyone is anonymous.
func (a *Authenticator) Identify(ctx context.Context, bearer string) (service.Caller, error) {
	return a.identify(ctx, bearer, "")
}

func (a *Authenticator) identify(ctx context.Context, bearer, audienceSuffix string) (service.Caller, error) {
	switch s := a.settings.Load(); {
	case !s.Auth.Enabled():
		return service.Caller{}, nil
	case bearer == "":
		return service.Caller{}, ErrNoToken
	case s.verifier != nil && (!s.Auth.Tokens || strings.HasPrefix(bearer, "ey") && strings.Count(bearer, ".") == 2):
		return s.verifier.Verify(ctx, bearer, audienceSuffix)
	}
	info, err := a.tokens.Use(ctx, bearer)
	return service.Caller{User: info.User, Groups: info.Groups}, err
}

// IsRefusal reports whether an error is the caller's, rather than a failure to check.
func IsRefusal(err error) bool {
	_, invalid := errors.AsType[invalidJWT](err)
	return invalid || errors.Is(err, ErrNoToken) || errors.Is(err, ErrUnknownToken) || errors.Is(err, ErrExpiredToken)
}

const recheckEvery = 250 * time.Millisecond

// While returns a context that also ends when a token stops being accepted. The
// parent must end in time, as a goroutine watches until then.
func (a *Authenticator) While(ctx context.Context, bearer string) context.Context {
	return a.while(ctx, bearer, "")
}

func (a *Authenticator) while(ctx context.Context, bearer, audienceSuffix string) context.Context {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for ticks := time.Tick(recheckEvery); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
				if _, err := a.identify(ctx, bearer, audienceSuffix); IsRefusal(err) {
					cancel(err)
				}
			}
		}
	}()
	return ctx
}

// CheckExposure refuses to serve other machines with no sign-in, unless the
// inventory says that this is meant.
func CheckExposure(address string, settings inventory.Auth) error {
	host, _, err := net.SplitHostPort(address)
	if err != nil || inventory.IsLoopback(host) || settings.Enabled() || settings.AllowAnonymous {
		return nil //nolint:nilerr // listening reports a wrong address better
	}
	return fmt.Errorf("listening on %s with no sign-in would let anyone who can reach it call every tool: "+
		"set gateway.auth.tokens or gateway.auth.oidc, or else gateway.auth.allow_anonymous: true", address)
}
