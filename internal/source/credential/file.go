package credential

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/robustio"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/service"
)

// A File is the credentials.json of a worker's state folder. Users' secrets wait
// there, and are used from there, until a gateway moves them to the broker.
type File struct{ StateDir string }

// Set stores a secret, or removes it if its value is empty. It reports whether
// there was one before.
func (f File) Set(ctx context.Context, s service.FiledSecret) (existed bool, err error) {
	err = f.store().Update(ctx, keyOf(s), func(old string) (string, error) {
		existed = old != ""
		return s.Value, nil
	})
	return existed, err
}

// Drop removes the secrets that have not changed since they were read.
func (f File) Drop(ctx context.Context, moved []service.FiledSecret) error {
	for _, s := range moved {
		err := f.store().Update(ctx, keyOf(s), func(old string) (string, error) {
			if old == s.Value {
				return "", nil
			}
			return old, nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Read returns the secrets of a service, or of all if that is empty.
func (f File) Read(ctx context.Context, svc string) (all []service.FiledSecret, err error) {
	data, err := robustio.ReadFile(f.store().Path)
	if f.StateDir == "" || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// A store cannot list, but it does refuse a file that is damaged or too new.
	if _, err := f.store().Get(ctx, app.StoreKey{}); !errors.Is(err, app.ErrNoSecret) && err != nil {
		return nil, err
	}
	var file struct {
		Secrets []struct{ Name, User, Value string }
	}
	if len(data) > 0 {
		err = json.Unmarshal(data, &file)
	}
	for _, s := range file.Secrets {
		if name, scheme, _ := strings.Cut(s.Name, "/"); cmp.Or(svc, name) == name && s.User != "" && s.Value != "" {
			all = append(all, service.FiledSecret{Service: name, User: s.User, Scheme: scheme, Value: s.Value})
		}
	}
	return all, err
}

func (f File) store() app.FileStore {
	return app.FileStore{Path: filepath.Join(f.StateDir, "credentials.json")}
}

func keyOf(s service.FiledSecret) app.StoreKey {
	if s.Scheme == "" {
		return app.StoreKey{Name: s.Service, User: s.User}
	}
	return app.StoreKey{Name: s.Service + "/" + s.Scheme, User: s.User}
}
