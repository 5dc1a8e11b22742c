package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/accounts"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/sso"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/credential"
)

// A holding is one thing that a user has in the broker. It holds no secret.
type holding struct {
	User    string    `json:"-"`
	Kind    string    `json:"kind"`
	ID      string    `json:"id"`
	Detail  string    `json:"detail,omitempty"`
	Created time.Time `json:"created,omitzero"`
	Expires time.Time `json:"expires,omitzero"`
}

// A holdingKind is a kind of thing that toolfab user shows, and that disable ends.
type holdingKind struct {
	// name is a singular noun that takes an s.
	name string
	// list gives everyone's, and need not set Kind.
	list func(context.Context) ([]holding, error)
	// end gets what list has just given for one user, which may be nothing.
	end func(ctx context.Context, user string, held []holding) error
}

// withHoldings opens the stores. A new kind of holding is one more entry here.
func withHoldings(ctx context.Context, inv *inventory.Inventory, b *broker.Broker, use func([]holdingKind) error) error {
	tokens, err := auth.OpenTokens(b)
	if err != nil {
		return err
	}
	defer tokens.Close()
	desk, err := approval.NewDesk(b, quiet())
	if err != nil {
		return err
	}
	defer desk.Close()
	client, err := jobs.Attach(ctx, b.JetStream(), int(max(inv.Limits.Result, inv.Limits.Document)))
	if err != nil {
		return err
	}
	defer client.Registry().Close()
	return use([]holdingKind{
		taskHoldings(client),
		approvalHoldings("held call", desk, func(r approval.Info) string { return r.User }),
		// Else enabling its approver again would make it good again.
		approvalHoldings("unused approval", desk, func(r approval.Info) string { return r.DecidedBy }),
		loginHoldings(sso.NewStore(b)),
		tokenHoldings(tokens),
		credentialHoldings(credentialPlace{inv, credential.File{StateDir: inv.StateDir}, b, accounts.NewStore(b, func() *inventory.Inventory { return inv })}),
	})
}

func tokenHoldings(tokens *auth.Tokens) holdingKind {
	list := func(ctx context.Context) (held []holding, err error) {
		infos, err := tokens.List(ctx)
		for _, i := range infos {
			detail := "made by the operator"
			if i.Own != nil {
				detail = fmt.Sprintf("%q, made in the console", i.Own.Name)
			}
			if len(i.Groups) > 0 {
				detail += ", groups " + strings.Join(i.Groups, ",")
			}
			held = append(held, holding{User: i.User, ID: i.ID, Detail: detail, Created: i.Created, Expires: i.Expires})
		}
		return held, err
	}
	return holdingKind{"token", list, func(ctx context.Context, user string, _ []holding) error {
		_, err := tokens.Delete(ctx, auth.TokenMatch{User: user})
		return err
	}}
}

func loginHoldings(store *sso.Store) holdingKind {
	list := func(ctx context.Context) (held []holding, err error) {
		logins, err := store.Logins(ctx)
		for _, l := range logins {
			detail := "a browser"
			if l.Client.ID != "" {
				detail = fmt.Sprintf("%q, for %s", cmp.Or(l.Client.Name, l.Client.ID), l.Route)
			}
			held = append(held, holding{User: l.User, ID: l.ID, Detail: detail, Created: l.Created, Expires: l.Expires})
		}
		return held, err
	}
	return holdingKind{"login", list, func(ctx context.Context, user string, _ []holding) error { return store.EraseLogins(ctx, user) }}
}

// approvalHoldings are the open requests, each of the user that holder names, if any.
func approvalHoldings(name string, desk *approval.Desk, holder func(approval.Info) string) holdingKind {
	list := func(ctx context.Context) (held []holding, err error) {
		open, err := desk.Open(ctx)
		for _, r := range open {
			if user := holder(r); user != "" {
				held = append(held, holding{User: user, ID: r.ID, Detail: fmt.Sprintf("%s %s, %s", r.Service, r.Tool, r.Status), Created: r.Created, Expires: r.Expires})
			}
		}
		return held, err
	}
	return holdingKind{name, list, func(ctx context.Context, _ string, held []holding) (all error) {
		for _, h := range held {
			if err := desk.Withdraw(ctx, h.ID, service.Caller{}); !errors.Is(err, approval.ErrSettled) {
				all = errors.Join(all, err)
			}
		}
		return all
	}}
}

func taskHoldings(client *jobs.Client) holdingKind {
	list := func(ctx context.Context) (held []holding, err error) {
		all, err := client.List(ctx, math.MaxInt32)
		for _, j := range all {
			if !j.Operator && j.Owner != "" && !j.Status.Ended() {
				held = append(held, holding{User: j.Owner, ID: j.ID, Detail: fmt.Sprintf("%s %s, %s", j.Service, j.Tool, j.Status), Created: j.Created})
			}
		}
		return held, err
	}
	return holdingKind{"task", list, func(ctx context.Context, _ string, held []holding) (all error) {
		for _, h := range held {
			if err := client.Cancel(ctx, h.ID); !errors.Is(err, jobs.ErrEnded) && !errors.Is(err, jobs.ErrUnknown) {
				all = errors.Join(all, err)
			}
		}
		return all
	}}
}

func credentialHoldings(p credentialPlace) holdingKind {
	list := func(ctx context.Context) (held []holding, err error) {
		all, err := p.list(ctx)
		for _, c := range all {
			detail := strings.TrimSpace("a secret " + c.Scheme)
			if c.OAuth {
				detail = "a connected account"
			}
			held = append(held, holding{User: c.User, ID: c.Service, Detail: detail})
		}
		return held, err
	}
	return holdingKind{"credential", list, func(ctx context.Context, user string, _ []holding) error {
		filed, unread := p.file.Read(ctx, "")
		dropped := p.file.Drop(ctx, slices.DeleteFunc(filed, func(s service.FiledSecret) bool { return s.User != user }))
		return errors.Join(unread, dropped, p.store.DeleteUser(ctx, user))
	}}
}
