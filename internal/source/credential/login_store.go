package credential

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

const storeVersion = 1

// A record is the file for one server. It is there even when the grant is in
// the keyring, so that a server with no login costs no keyring lookup.
type record struct {
	Version int             `json:"version"`
	Server  string          `json:"server"`
	Entry   string          `json:"entry,omitempty"`
	Grant   json.RawMessage `json:"grant,omitempty"`
}

// A store holds the login for one server.
type store struct {
	// key has the server's canonical address as its name, and as its user the
	// editor's entry that the login is for, if it is for one.
	key secret.Key
	// path is empty for a user with no configuration folder.
	path string
}

// canonical is the address that a login is bound to. It has no secret part.
func canonical(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return ""
	}
	return u.Scheme + "://" + strings.ToLower(u.Host) + strings.TrimRight(u.EscapedPath(), "/")
}

func storeFor(address, entry string) store {
	return storeOf(secret.Key{Name: canonical(address), User: entry})
}

func storeOf(key secret.Key) store {
	s, name := store{key: key}, fmt.Sprintf("%.16x", sha256.Sum256([]byte(key.Name)))
	if key.User != "" {
		name += fmt.Sprintf("-%.16x", sha256.Sum256([]byte(key.User)))
	}
	if dir, err := os.UserConfigDir(); err == nil {
		s.path = filepath.Join(dir, "toolfab", "logins", name+".json")
	}
	return s
}

// inUse returns the store whose login serves. An entry with none of its own uses
// its URL's, and never another entry's. A URL with none uses an entry's, if only
// one entry has a login, so that there is no doubt about the account.
func (s store) inUse() store {
	if r, err := s.record(); r != nil || err != nil || s.path == "" {
		return s
	}
	if s.key.User != "" {
		return storeOf(secret.Key{Name: s.key.Name})
	}
	dir, name := filepath.Split(s.path)
	named, _ := fs.Glob(os.DirFS(dir), strings.TrimSuffix(name, ".json")+"-*.json") // the pattern is valid
	if len(named) == 1 {
		if r, _ := (store{s.key, filepath.Join(dir, named[0])}).record(); r != nil { // a damaged one is reported to its entry
			return storeOf(secret.Key{Name: s.key.Name, User: r.Entry})
		}
	}
	return s
}

// logins is the [secret.Store] of all saved logins.
type logins struct{}

func (logins) Update(ctx context.Context, key secret.Key, change func(old string) (string, error)) error {
	s := storeOf(key)
	unlock, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer unlock()
	g, err := s.load(ctx)
	if err != nil {
		return err
	}
	old, _ := json.Marshal(g) // it was JSON a moment ago
	value, err := change(string(old))
	if err != nil || value == string(old) {
		return err
	}
	// The old refresh token is spent, so the new one is saved even if the caller gives up.
	_, err = s.save(context.WithoutCancel(ctx), []byte(value))
	return err
}

// record returns nil if there is no login.
func (s store) record() (*record, error) {
	data, err := textfile.Read(s.path, 1<<20)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var r record
	err = json.Unmarshal(data, &r) // a later version may have other shapes
	if r.Version > storeVersion {
		return nil, fmt.Errorf("the login in %s has version %d, and this release reads version %d: upgrade toolfab", s.path, r.Version, storeVersion)
	}
	if err != nil || r.Server != s.key.Name || r.Grant != nil && json.Unmarshal(r.Grant, new(grant)) != nil {
		return nil, fmt.Errorf("the login in %s is damaged: run `toolfab login %s`", s.path, s.key.Name)
	}
	return &r, nil
}

// load returns an empty grant if there is no login.
func (s store) load(ctx context.Context) (grant, error) {
	r, err := s.record()
	if r == nil {
		return grant{}, err
	}
	var g grant
	if r.Grant != nil {
		err = json.Unmarshal(r.Grant, &g)
		return g, err
	}
	var text string
	err = inKeyring(ctx, func(ctx context.Context, ring app.KeyringStore) (err error) {
		text, err = ring.Get(ctx, app.StoreKey(s.key))
		return err
	})
	if err == nil {
		err = json.Unmarshal([]byte(text), &g)
	}
	if err != nil && !errors.Is(err, app.ErrNoSecret) {
		return grant{}, fmt.Errorf("cannot read the login from the keyring (%s): unlock it, or run `toolfab login %s`", err.Error(), s.key.Name)
	}
	return g, nil
}

// save stores a grant, given as JSON, and says where.
func (s store) save(ctx context.Context, text []byte) (place string, err error) {
	r, place := record{Version: storeVersion, Server: s.key.Name, Entry: s.key.User}, "the keyring"
	err = inKeyring(ctx, func(ctx context.Context, ring app.KeyringStore) error {
		return ring.Set(ctx, app.StoreKey(s.key), string(text))
	})
	if err != nil {
		r.Grant, place = text, s.path
	}
	return place, textfile.Replace(s.path, rawjson.Marshal(r), true)
}

// inKeyring stops waiting for a keyring that is locked, with nobody to unlock it.
func inKeyring(ctx context.Context, use func(context.Context, app.KeyringStore) error) error {
	if os.Getenv("TOOLFAB_KEYRING") == "off" {
		return errors.New("TOOLFAB_KEYRING is off")
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	return use(ctx, app.KeyringStore{Service: "toolfab-login"})
}

// lock stops other processes from renewing or replacing the login.
func (s store) lock(ctx context.Context) (unlock func(), err error) {
	if s.path == "" {
		return nil, errors.New("there is no folder to keep logins in: set HOME or XDG_CONFIG_HOME")
	}
	return secret.Lock(ctx, strings.TrimSuffix(s.path, ".json")+".lock")
}

func (s store) replace(ctx context.Context, g grant) (place string, err error) {
	unlock, err := s.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	return s.save(ctx, rawjson.Marshal(g))
}

// SaveToken stores a bearer token for a server, and says where.
func SaveToken(ctx context.Context, address, entry, token string) (place string, err error) {
	return storeFor(address, entry).replace(ctx, grant{AccessToken: token})
}

// Logout forgets the login that an entry or else a URL uses, and reports whether there was one.
func Logout(ctx context.Context, address, entry string) (bool, error) {
	s := storeFor(address, entry).inUse()
	r, err := s.record()
	if r == nil && err == nil {
		return false, nil
	}
	unlock, err := s.lock(ctx)
	if err != nil {
		return false, err
	}
	defer unlock()
	// An earlier grant may be in the keyring even when this one is in the file.
	err = inKeyring(ctx, func(ctx context.Context, ring app.KeyringStore) error {
		return ring.Delete(ctx, app.StoreKey(s.key))
	})
	if err != nil && r != nil && r.Grant == nil {
		return false, fmt.Errorf("cannot remove the login from the keyring: %w", err)
	}
	return true, os.Remove(s.path)
}

// HasLogin reports whether toolfab login has stored one for a server.
func HasLogin(address, entry string) bool {
	r, _ := storeFor(address, entry).inUse().record() // one that cannot be read is not used
	return r != nil
}
