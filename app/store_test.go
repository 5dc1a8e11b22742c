package app_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/zalando/go-keyring"

	"github.com/toolfab/toolfab/app"
)

func TestStores(t *testing.T) {
	keyring.MockInit()
	keys := []app.StoreKey{{Name: "STORE_TEST"}, {Name: "STORE_TEST", User: "a.b"}, {Name: "STORE_TEST", User: "a_b"}, {Name: "STORE_TEST", User: "A.b"}}
	for _, store := range []app.Store{new(app.MemoryStore), app.EnvStore{}, app.KeyringStore{}, app.FileStore{Path: filepath.Join(t.TempDir(), "new", "secrets.json")}} {
		for i, key := range keys {
			if err := errors.Join(store.Set(t.Context(), key, "old"), store.Set(t.Context(), key, fmt.Sprint(i))); err != nil {
				t.Fatal(err)
			}
		}
		for i, key := range keys {
			got, err := store.Get(t.Context(), key)
			if err = errors.Join(err, store.Delete(t.Context(), key), store.Delete(t.Context(), key)); err != nil || got != fmt.Sprint(i) {
				t.Errorf("%T, %v: got %q, %v", store, key, got, err)
			}
			if _, err := store.Get(t.Context(), key); !errors.Is(err, app.ErrNoSecret) {
				t.Errorf("%T: after Delete: %v", store, err)
			}
		}
	}
}

func TestFileStoreLosesNoUpdateAndIsPrivate(t *testing.T) {
	store, key := app.FileStore{Path: filepath.Join(t.TempDir(), "secrets.json")}, app.StoreKey{Name: "K"}
	var wg sync.WaitGroup
	for range 10 {
		wg.Go(func() {
			if err := store.Update(t.Context(), key, func(old string) (string, error) { return old + "x", nil }); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if got, err := store.Get(t.Context(), key); len(got) != 10 {
		t.Errorf("got %q, %v", got, err)
	}
	if info, err := os.Stat(store.Path); err != nil || (runtime.GOOS != "windows" && info.Mode().Perm() != 0o600) {
		t.Errorf("got %v, %v", info, err)
	}
}

func TestFileStoreFormat(t *testing.T) {
	if got, err := (app.FileStore{Path: "testdata/secrets-v1.json"}).Get(t.Context(), app.StoreKey{Name: "KEY", User: "u1"}); got != "personal" {
		t.Errorf("got %q, %v", got, err)
	}
	for content, want := range map[string]string{`{"version":2,"secrets":{}}`: "format version 2", `{"version":1,"secr`: "damaged", `{}`: "not a file of secrets"} {
		store := app.FileStore{Path: filepath.Join(t.TempDir(), "secrets.json")}
		if err := os.WriteFile(store.Path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		err := store.Set(t.Context(), app.StoreKey{Name: "K"}, "v")
		if after, _ := os.ReadFile(store.Path); err == nil || !strings.Contains(err.Error(), want) || string(after) != content {
			t.Errorf("%s: got %v, leaving %s", content, err, after)
		}
	}
}

func TestAMissingSecretSaysWhereItGoes(t *testing.T) {
	keyring.MockInit()
	for want, store := range map[string]app.Store{
		"set the environment variable ABSENT":                           nil,
		`as in {"version":1,"secrets":[{"name":"ABSENT","value":"…"}]}`: app.FileStore{Path: filepath.Join(t.TempDir(), "secrets.json")},
		`with the service "shop" and the account "ABSENT"`:              app.KeyringStore{Service: "shop"},
	} {
		if _, err := (app.Secret{Name: "ABSENT", Store: store}).Get(t.Context()); err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
