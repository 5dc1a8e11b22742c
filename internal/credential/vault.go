package credential

import (
	"context"
	"errors"
	"path/filepath"

	"github.com/kballard/go-shellquote"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A Vault holds the secrets that users have for one service, in the state
// folder of the worker that hosts it.
type Vault struct{ StateDir, Service string }

// Integration signs the requests of callers: each with their own secret if the
// credential is per user. Scheme is its key under schemes, or empty.
func (v Vault) Integration(scheme string, c inventory.Credential) app.Integration {
	if !c.PerUser {
		return Shared(c)
	}
	return integration(c, app.Secret{Name: v.name(scheme), PerUser: true, Store: advising{v.file(), v.Service, scheme}})
}

// Set stores a user's secret, or removes it if that is empty. It reports
// whether there was one before. Running services use it at their next request.
func (v Vault) Set(ctx context.Context, scheme, user, secret string) (existed bool, err error) {
	err = v.file().Update(ctx, app.StoreKey{Name: v.name(scheme), User: user}, func(old string) (string, error) {
		existed = old != ""
		return secret, nil
	})
	return existed, err
}

func (v Vault) file() app.FileStore {
	return app.FileStore{Path: filepath.Join(v.StateDir, "credentials.json")}
}

func (v Vault) name(scheme string) string {
	if scheme == "" {
		return v.Service
	}
	return v.Service + "/" + scheme
}

// advising tells a caller who has no secret how to come by one.
type advising struct {
	app.FileStore
	service, scheme string
}

func (s advising) Get(ctx context.Context, key app.StoreKey) (string, error) {
	secret, err := s.FileStore.Get(ctx, key)
	if !errors.Is(err, app.ErrNoSecret) {
		return secret, err
	}
	command := []string{"toolfab", "credential", "set", s.service, key.User}
	if s.scheme != "" {
		command = append(command, "--scheme", s.scheme)
	}
	return "", &app.MissingCredentialError{Key: key, Advice: "an operator stores it with `" + shellquote.Join(command...) + "`"}
}
