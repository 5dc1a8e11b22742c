package accounts

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// refreshTime bounds one gateway's turn at a refresh. Another that has watched
	// the same turn for longer takes it over, so no two clocks are compared.
	refreshTime  = requestTime + 10*time.Second
	refreshPause = 25 * time.Millisecond
)

// errMissing means that the user must connect, or set a secret.
var errMissing = errors.New("the user has no credential")

// openGrant decrypts the grant of a connection that is in force.
func (a *Accounts) openGrant(o owner, c *connection) (*grant, error) {
	if c == nil || c.Ended {
		return nil, errMissing
	}
	ring, err := a.Store.keys(false)
	if err != nil {
		return nil, err
	}
	plain, err := ring.open(slot{o, grantSlot}, c.Grant)
	if err != nil {
		return nil, err
	}
	g := new(grant)
	return g, json.Unmarshal(plain, g)
}

// refresh sees to it that a token is replaced. Calls in one gateway share the
// work, which goes on though they leave: a refresh token may work only once.
func (a *Accounts) refresh(ctx context.Context, o owner, spent string) error {
	done := a.refreshes.DoChan(o.key()+" "+spent, func() (any, error) {
		a.stopping.RLock()
		defer a.stopping.RUnlock()
		return nil, a.awaitTurn(o, spent)
	})
	select {
	case result := <-done:
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// awaitTurn returns once some gateway has replaced a token, or this one has failed to.
func (a *Accounts) awaitTurn(o owner, spent string) error {
	ctx, cancel := context.WithTimeoutCause(a.life, 2*refreshTime, errors.New("another gateway is still renewing the token"))
	defer cancel()
	var watched uint64
	for since := time.Now(); ; {
		r, err := a.Store.read(ctx, o)
		if err != nil {
			return err
		}
		g, err := a.openGrant(o, r.Connection)
		if err != nil || g.Access != spent {
			return err
		}
		if r.revision != watched {
			watched, since = r.revision, time.Now()
		}
		if !r.Connection.Refreshing || time.Since(since) > refreshTime {
			r.Connection.Refreshing = true
			if err := a.Store.write(ctx, o, r); err == nil {
				return a.takeTurn(o, r.Connection.ID, g)
			} else if !errors.Is(err, store.ErrConflict) {
				return err
			}
		}
		if service.Sleep(ctx, refreshPause) != nil {
			return context.Cause(ctx)
		}
	}
}

// takeTurn spends the refresh token, and stores the outcome even during a shutdown.
func (a *Accounts) takeTurn(o owner, id string, g *grant) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(a.life), refreshTime)
	defer cancel()
	ring, err := a.Store.keys(true)
	if err != nil {
		return err
	}
	a.updateSecret(ctx, o.Service, &g.Client)
	failure := g.fetch(ctx, url.Values{"grant_type": {"refresh_token"}, "refresh_token": {g.Refresh}})
	err = store.Retry(ctx, func(ctx context.Context) error {
		_, err := a.Store.update(ctx, o, func(r *record) bool {
			c := r.Connection
			if c == nil || c.ID != id { // the user has disconnected meanwhile
				return false
			}
			c.Refreshing, c.Ended = false, errors.Is(failure, errEnded)
			if failure == nil {
				c.Grant = ring.seal(slot{o, grantSlot}, rawjson.Marshal(g))
			}
			return true
		})
		return err
	})
	if errors.Is(failure, errEnded) {
		return errMissing
	} else if err = errors.Join(failure, err); err != nil {
		a.Log.Warn("cannot renew a user's token", "service", o.Service, "user", o.User, "error", err)
	}
	return err
}

// updateSecret follows a change to the client's secret in the service's inventory.
func (a *Accounts) updateSecret(ctx context.Context, svc string, c *service.OAuthClient) {
	if c.Secret == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if now, err := a.describe(ctx, svc, ""); err == nil && now.ID == c.ID {
		c.Secret = now.Secret
	}
}
