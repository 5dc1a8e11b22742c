package credential

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/rogpeppe/go-internal/robustio"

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

// A Stored says whose secret there is, and for what.
type Stored struct {
	Service string `json:"service"`
	User    string `json:"user"`
	Scheme  string `json:"scheme,omitempty"`
}

// List names the secrets of the vault's service, or of all if it has none.
func (v Vault) List(ctx context.Context) ([]Stored, error) {
	// A store cannot list, but it does refuse a file that is damaged or too new.
	if _, err := v.file().Get(ctx, app.StoreKey{}); !errors.Is(err, app.ErrNoSecret) && err != nil {
		return nil, err
	}
	var file struct{ Secrets []app.StoreKey }
	data, err := robustio.ReadFile(v.file().Path)
	if len(data) > 0 {
		err = json.Unmarshal(data, &file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := []Stored{}
	for _, key := range file.Secrets {
		if service, scheme, _ := strings.Cut(key.Name, "/"); v.Service == "" || v.Service == service {
			all = append(all, Stored{service, key.User, scheme})
		}
	}
	slices.SortFunc(all, func(a, b Stored) int {
		return cmp.Or(cmp.Compare(a.Service, b.Service), cmp.Compare(a.User, b.User), cmp.Compare(a.Scheme, b.Scheme))
	})
	return all, nil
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
