// Package accounts keeps the credentials that users have of their own for services:
// accounts that they connect by OAuth, and secrets that they set. They are stored
// encrypted in the broker, and lent to a worker with each call.
package accounts

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config is what [Accounts] is made of.
type Config struct {
	Store    *Store
	Services service.Directory
	Workers  *registry.Registry
	// Root is the gateway's URL, or "" if it serves no HTTP.
	Root func() string
	Log  *slog.Logger
}

// Accounts is one gateway's use of the [Store]. It is safe for concurrent use.
type Accounts struct {
	Config

	life      context.Context
	end       context.CancelFunc
	loops     sync.WaitGroup
	refreshes singleflight.Group
	// stopping is held for reading by each refresh.
	stopping sync.RWMutex
}

// New starts to look after the services that have accounts, until Close.
func New(config Config) *Accounts {
	a := &Accounts{Config: config}
	a.life, a.end = context.WithCancel(context.Background())
	a.loops.Go(a.tend)
	return a
}

// Close waits for the refreshes that have spent their tokens.
func (a *Accounts) Close() {
	a.end()
	a.loops.Wait()
	a.stopping.Lock()
	defer a.stopping.Unlock()
}

// CanLend reports whether this gateway has a key.
func (a *Accounts) CanLend() bool { return HasKey(a.Store.inventory()) }

// accountOf is nil for a service that has none, or is not running.
func (a *Accounts) accountOf(svc string) *service.Account {
	if s := a.Services.Get(svc); s != nil {
		return s.Catalog().Account
	}
	return nil
}

func (a *Accounts) link(svc string) string {
	if root := a.Root(); root != "" {
		return root + connectPath + svc
	}
	return ""
}

// connectKey names the question that sends a user to connect.
const connectKey = "toolfab_connect"

// connectWait is how long a call waits for a user who has agreed to connect.
const connectWait = 45 * time.Second

// Lend is the step of the chain that gives a call its user's credentials, or
// else sends the user to supply them.
func (a *Accounts) Lend(next service.Handler) service.Handler {
	if a == nil {
		return next
	}
	return func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		account := req.Call.Catalog.Account
		if account == nil || req.Caller.User == "" {
			return next(ctx, req)
		}
		req.Call.Personal = a.CanLend()
		lent, answer := *req, req.Answers.Object(connectKey)
		if answer != nil {
			lent.Answers = nil
		}
		err := a.borrow(ctx, &lent, account)
		for until := time.Now().Add(connectWait); errors.Is(err, errMissing) && answer.Text("action") == "accept" && time.Now().Before(until); {
			if err = service.Sleep(ctx, 250*time.Millisecond); err == nil {
				err = a.borrow(ctx, &lent, account)
			}
		}
		if err != nil {
			return a.refuse(req, err, answer == nil)
		}
		reply, err := next(ctx, &lent)
		if !service.TokenRefused(err) {
			return reply, err
		}
		if err = a.renew(ctx, &lent, account); err != nil {
			return a.refuse(req, err, answer == nil)
		}
		if reply, err = next(ctx, &lent); service.TokenRefused(err) {
			return a.refuse(req, errRefused, false)
		}
		return reply, err
	}
}

// errRefused means that the service turns down a token that cannot be bettered.
var errRefused = errors.New("the service has refused the token")

// refuse answers a call that lacks its credential, with a question if it may.
func (a *Accounts) refuse(req *service.Request, cause error, mayAsk bool) (*service.Reply, error) {
	if !errors.Is(cause, errMissing) && !errors.Is(cause, errRefused) {
		return nil, a.explain(req.Service, cause)
	}
	if link := a.link(req.Service); mayAsk && link != "" && errors.Is(cause, errMissing) && req.State == "" && req.Method != service.Complete && req.Method != service.Subscribe {
		q := service.Question{Method: service.Elicit, Params: rawjson.Marshal(map[string]string{
			"mode": "url", "url": link, "message": fmt.Sprintf("Connect your own account at %s.", req.Service),
		})}
		if q.Needs(req.Capabilities) == nil {
			return &service.Reply{Questions: map[string]service.Question{connectKey: q}}, nil
		}
	}
	req.Call.Outcome = service.Rejected
	return service.Reject(req, service.Forbidden, a.explain(req.Service, cause).Error())
}

// explain words a failure to lend for the caller.
func (a *Accounts) explain(svc string, cause error) error {
	page := a.link(svc)
	if page == "" {
		page = "the page " + connectPath + svc + " of a gateway that serves HTTP"
	}
	switch {
	case errors.Is(cause, errMissing):
		return service.Errorf(service.CodeRefused, "The call has not run: %s needs your own account. Open %s to connect it, then call again.", svc, page)
	case errors.Is(cause, errRefused):
		return service.Errorf(service.CodeRefused, "The call has not run: %s has refused your account's token. Open %s to connect again, then call again.", svc, page)
	}
	return service.Errorf(service.CodeUnavailable, "the call has not run, as your credential for %s cannot be used: %v. If that lasts, connect again at %s", svc, cause, page)
}

// Borrow is [Accounts.Lend] for a task, whose stored request has no credential.
// After an error the request has a loan with no secret.
func (a *Accounts) Borrow(ctx context.Context, req *service.Request) error {
	account, err := a.awaitAccount(ctx, req.Service)
	if err == nil {
		err = a.borrow(ctx, req, account)
	}
	if err != nil {
		return a.explain(req.Service, err)
	}
	return nil
}

// Renew replaces the token of a task that its service has refused. If it has
// been refused before, it only returns the error.
func (a *Accounts) Renew(ctx context.Context, req *service.Request, refusedBefore bool) error {
	err := errRefused
	if account := a.accountOf(req.Service); account != nil && !refusedBefore {
		err = a.renew(ctx, req, account)
	}
	if err != nil {
		return a.explain(req.Service, err)
	}
	return nil
}

// awaitAccount waits for a service that a gateway has not listed yet, as just after its start.
func (a *Accounts) awaitAccount(ctx context.Context, svc string) (*service.Account, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, requestTime, service.NotRunning(svc))
	defer cancel()
	err := service.Until(ctx, a.Services.Watch, func() bool { return a.Services.Get(svc) != nil })
	if account := a.accountOf(svc); account != nil {
		return account, err
	}
	return new(service.Account), err
}

// borrow sets a request's loan.
func (a *Accounts) borrow(ctx context.Context, req *service.Request, account *service.Account) (err error) {
	o := owner{req.Caller.User, req.Service}
	req.Loan, err = a.loan(ctx, o, account)
	if !errors.Is(err, errMissing) || account.OAuth {
		return err
	}
	// The secret may be in a worker's file, from where the worker uses it too.
	if !a.CanLend() {
		return nil
	}
	a.moveSecrets(ctx, o.Service)
	req.Loan, err = a.loan(ctx, o, account)
	return err
}

// renew replaces the token in a request's loan.
func (a *Accounts) renew(ctx context.Context, req *service.Request, account *service.Account) error {
	o, spent := owner{req.Caller.User, req.Service}, req.Loan.Secret("")
	r, err := a.Store.read(ctx, o)
	if err != nil {
		return err
	}
	switch g, err := a.openGrant(o, r.Connection); {
	case err != nil:
		return err
	case g.Access == spent && g.Refresh == "":
		return errRefused
	}
	if err := a.refresh(ctx, o, spent); err != nil {
		return err
	}
	return a.borrow(ctx, req, account)
}

// loan decrypts what a service asks for, and no more. It is never nil.
func (a *Accounts) loan(ctx context.Context, o owner, account *service.Account) (*service.Loan, error) {
	loan := &service.Loan{User: o.User, Secrets: map[string]string{}}
	if a.CanLend() {
		loan.Link = a.link(o.Service)
	}
	r, err := a.Store.read(ctx, o)
	if err != nil {
		return loan, err
	}
	ring, err := a.Store.keys(false)
	if err != nil {
		return loan, err
	}
	for name, value := range r.Secrets {
		if slices.Contains(account.Secrets, name) {
			plain, err := ring.open(slot{o, name}, value)
			if err != nil {
				return loan, err
			}
			loan.Secrets[name] = string(plain)
		}
	}
	if account.OAuth {
		return loan, a.addToken(ctx, o, r.Connection, account, loan)
	}
	if account.Required && loan.Secrets[""] == "" {
		return loan, errMissing
	}
	return loan, nil
}

// addToken lends an access token, which it renews first if that is due.
func (a *Accounts) addToken(ctx context.Context, o owner, c *connection, account *service.Account, loan *service.Loan) error {
	g, err := a.grantFor(o, c, account)
	if err != nil {
		return err
	}
	if passed(g.Renew) && g.Refresh != "" {
		switch err := a.refresh(ctx, o, g.Access); {
		case err == nil:
			r, err := a.Store.read(ctx, o)
			if err != nil {
				return err
			}
			c = r.Connection
			if g, err = a.grantFor(o, c, account); err != nil {
				return err
			}
		case errors.Is(err, errMissing) || passed(g.Expires):
			return err
		}
	} else if passed(g.Expires) {
		return errMissing
	}
	loan.Grant, loan.Secrets[""] = c.ID, g.Access
	return nil
}

// grantFor keeps a token from a service whose address or client has changed since it was issued.
func (a *Accounts) grantFor(o owner, c *connection, account *service.Account) (*grant, error) {
	if c != nil && c.Audience != account.Audience {
		return nil, errMissing
	}
	return a.openGrant(o, c)
}
