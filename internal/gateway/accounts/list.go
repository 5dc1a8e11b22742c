package accounts

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// The console's routes, which show and remove only the caller's own credentials.
const (
	ListPattern       = "GET /console/connections"
	DisconnectPattern = "POST /console/connections/{service}/disconnect"
)

// A row is one credential that a user has, or could have.
type row struct {
	Service string `json:"service"`
	Scheme  string `json:"scheme"`
	OAuth   bool   `json:"oauth"`
	// Status is connected, missing, expired, or unused if no running service takes it.
	Status string    `json:"status"`
	Since  time.Time `json:"since,omitzero"`
}

// ServeList answers [ListPattern].
func (p *Pages) ServeList(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	rows, err := p.rows(r.Context(), caller)
	if err != nil {
		p.unavailable(w, err)
		return
	}
	httpjson.Write(w, rawjson.Marshal(map[string][]row{"connections": rows}))
}

func (p *Pages) rows(ctx context.Context, caller service.Caller) ([]row, error) {
	rows := []row{}
	if caller.User == "" {
		return rows, nil
	}
	for _, svc := range p.accounts.Services.Names() {
		account := p.accounts.accountOf(svc)
		if account == nil || !p.Sees(caller, svc) {
			continue
		}
		stored, err := p.accounts.Store.read(ctx, owner{caller.User, svc})
		if err != nil {
			return nil, err
		}
		for _, scheme := range schemes(account) {
			rows = append(rows, stored.row(svc, account, scheme))
		}
	}
	held, err := p.accounts.Store.List(ctx, caller.User)
	for _, h := range held {
		if !slices.ContainsFunc(rows, func(r row) bool { return r.Service == h.Service && r.Scheme == h.Scheme }) {
			rows = append(rows, row{Service: h.Service, Scheme: h.Scheme, OAuth: h.OAuth, Status: "unused"})
		}
	}
	return rows, err
}

func (r *record) row(svc string, account *service.Account, scheme string) row {
	shown := row{Service: svc, Scheme: scheme, OAuth: account.OAuth && scheme == "", Status: "missing"}
	if shown.OAuth && r.Connection != nil {
		shown.Status, shown.Since = "expired", r.Connection.Made
	}
	if r.has(account, scheme) {
		shown.Status = "connected"
	}
	return shown
}

// ServeDisconnect answers [DisconnectPattern]. The query may name a scheme.
func (p *Pages) ServeDisconnect(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	a, ctx, o := p.accounts, r.Context(), owner{caller.User, r.PathValue("service")}
	if o.User == "" {
		httpjson.Fail(http.StatusForbidden, "forbidden", "only a user who has signed in has connections").Write(w)
		return
	}
	if a.CanLend() {
		a.moveSecrets(ctx, o.Service) // or one in a file would stay
	}
	h, existed := Held{Service: o.Service, User: o.User, Scheme: r.URL.Query().Get("scheme")}, false
	stored, err := a.Store.read(ctx, o)
	if err == nil {
		existed, err = a.Store.Delete(ctx, h)
	}
	switch {
	case err != nil:
		p.unavailable(w, err)
		return
	case !existed:
		httpjson.Fail(http.StatusNotFound, "not_found", "you have no such connection").Write(w)
		return
	}
	a.Log.Info("a user disconnected", "service", o.Service, "user", o.User)
	if g, err := a.openGrant(o, stored.Connection); err == nil && h.Scheme == "" {
		if err := g.revoke(ctx); err != nil {
			a.Log.Warn("a user's tokens are deleted, but the OAuth server did not revoke them", "service", o.Service, "user", o.User, "error", err)
		}
	}
	httpjson.Write(w, []byte("{}"))
}

func (p *Pages) unavailable(w http.ResponseWriter, err error) {
	p.accounts.Log.Error("cannot use the store of users' credentials", "error", err)
	httpjson.Fail(http.StatusServiceUnavailable, "unavailable", "your connections cannot be reached just now: the gateway's log says why").Write(w)
}
