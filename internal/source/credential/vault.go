package credential

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Vault gives one service its users' credentials, on the worker that hosts it.
type Vault struct {
	File    File
	Service string
	// Account is nil if users have no credentials of their own for the service.
	Account *service.Account
	// Provider is set if they connect by OAuth.
	Provider *Provider
}

// NewVault makes the vault of a service. The address is that of its server, if it is known.
func NewVault(stateDir, name string, spec inventory.Service, address string) Vault {
	v := Vault{File: File{stateDir}, Service: name}
	auth := spec.Auth
	if auth == nil {
		return v
	}
	// An OpenAPI operation may say that it needs no credential.
	account := &service.Account{OAuth: auth.Type == inventory.OAuth, Required: auth.Type == inventory.OAuth || auth.PerUser && spec.OpenAPI == ""}
	if auth.PerUser {
		account.Secrets = []string{""}
	}
	for _, scheme := range slices.Sorted(maps.Keys(auth.Schemes)) {
		if auth.Schemes[scheme].PerUser {
			account.Secrets = append(account.Secrets, scheme)
		}
	}
	if account.OAuth {
		v.Provider = &Provider{settings: auth.Credential, address: address, mcp: spec.OpenAPI+spec.GraphQL == ""}
		account.Audience = fmt.Sprintf("%.8x", service.Digest([]string{originOf(address), auth.ClientID}))
	}
	if account.OAuth || account.Secrets != nil {
		v.Account = account
	}
	return v
}

// Integration signs the requests of callers: each with their own credential if
// it is personal. Scheme is its key under schemes, or empty.
func (v Vault) Integration(scheme string, c inventory.Credential) app.Integration {
	if !c.Personal() {
		return Shared(c)
	}
	name := keyOf(service.FiledSecret{Service: v.Service, Scheme: scheme}).Name
	return integration(c, app.Secret{Name: name, PerUser: true, Store: lent{vault: v, scheme: scheme}})
}

// Lister signs the requests that fetch a description: with the shared secret, or
// else with the loan that came with [service.ListAs]. It may be nil.
func (v Vault) Lister(ctx context.Context, c inventory.Credential) app.Integration {
	if shared := Shared(c); shared != nil || service.LoanIn(ctx).Secret("") == "" {
		return shared
	}
	return v.Integration("", c)
}

// lent is the store of the loan in a context.
type lent struct {
	app.Store // only Get is called
	vault     Vault
	scheme    string
}

func (s lent) Get(ctx context.Context, key app.StoreKey) (string, error) {
	loan := service.LoanIn(ctx)
	if secret := loan.Secret(s.scheme); secret != "" && loan.User == key.User {
		return secret, nil
	}
	return "", s.vault.missing(cmp.Or(loan, &service.Loan{User: key.User}), s.scheme)
}

// missing tells a caller who has no credential how to come by one.
func (v Vault) missing(loan *service.Loan, scheme string) error {
	command := []string{"toolfab", "credential", "set", v.Service, loan.User}
	if scheme != "" {
		command = append(command, "--scheme", scheme)
	}
	advice := "an operator stores it with `" + shellquote.Join(command...) + "`"
	switch {
	case loan.User == "":
		advice = "each user has their own, so the caller must sign in"
	case v.Provider != nil && scheme == "":
		advice = "connect your account at " + cmp.Or(loan.Link, "the gateway's page /connect/"+v.Service)
	case loan.Link != "":
		advice = "set it at " + loan.Link + ", or " + advice
	}
	return &app.MissingCredentialError{Key: keyOf(service.FiledSecret{Service: v.Service, User: loan.User, Scheme: scheme}), Advice: advice}
}

// Wrap gives each request of a service its caller's loan, and answers what
// gateways ask about accounts. A service with no account stays as it is.
func (v Vault) Wrap(s service.Service) service.Service {
	if v.Account == nil {
		return s
	}
	return personal{s, v}
}

type personal struct {
	service.Service
	vault Vault
}

func (p personal) Close() error {
	if closer, ok := p.Service.(io.Closer); ok {
		return closer.Close()
	}
	return nil
}

func (p personal) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	v := p.vault
	switch req.Method {
	case service.DescribeOAuth:
		return answer(ctx, req, v.Provider.describe)
	case service.MoveSecrets:
		return answer(ctx, req, v.moveSecrets)
	case service.ForgetUser:
		return p.Service.Handle(ctx, req)
	}
	loan, err := v.complete(ctx, req)
	if err != nil {
		return nil, err
	}
	// A later round may only be there to end a parked call, which has its credential.
	if v.Account.Required && loan.Secret("") == "" && req.State == "" {
		if p.Catalog().Kind == service.MCP {
			return nil, service.Errorf(service.CodeUnavailable, "%v", v.missing(loan, ""))
		}
		return service.Reject(req, service.Forbidden, v.missing(loan, "").Error())
	}
	req = new(*req)
	req.Loan = loan
	return p.Service.Handle(loan.In(ctx), req)
}

// complete adds the caller's secrets in the file, which are newer than any in the broker.
func (v Vault) complete(ctx context.Context, req *service.Request) (*service.Loan, error) {
	loan := &service.Loan{User: req.Caller.User, Secrets: map[string]string{}}
	if given := req.Loan; given != nil && given.User == loan.User {
		loan.Grant, loan.Link = given.Grant, given.Link
		maps.Copy(loan.Secrets, given.Secrets)
	}
	filed, err := v.File.Read(ctx, v.Service)
	for _, s := range filed {
		if s.User == loan.User && slices.Contains(v.Account.Secrets, s.Scheme) {
			loan.Secrets[s.Scheme] = s.Value
		}
	}
	return loan, err
}

func (v Vault) moveSecrets(ctx context.Context, moved []service.FiledSecret) ([]service.FiledSecret, error) {
	if slices.ContainsFunc(moved, func(s service.FiledSecret) bool { return s.Service != v.Service }) {
		return nil, errors.New("the secrets are another service's")
	}
	if err := v.File.Drop(ctx, moved); err != nil {
		return nil, err
	}
	return v.File.Read(ctx, v.Service)
}

// answer runs a function for a request whose arguments and result each have one member, value.
func answer[T any](ctx context.Context, req *service.Request, f func(context.Context, T) (T, error)) (*service.Reply, error) {
	var in struct{ Value T }
	if json.Unmarshal(req.Args, &in) != nil {
		return nil, service.Errorf(service.CodeInvalidParams, "the arguments of %s are malformed", req.Method)
	}
	out, err := f(ctx, in.Value)
	if err != nil {
		return nil, err
	}
	return &service.Reply{Result: rawjson.Object{{Name: "value", Value: rawjson.Marshal(out)}}}, nil
}
