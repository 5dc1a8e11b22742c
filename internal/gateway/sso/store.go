package sso

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
)

// version is the format of a stored record.
const version = 1

// The keys of the bucket.
const (
	loginKey     = "login."  // then the hash of a user's name, a dot and an id
	newClientKey = "new."    // then an id: a registration that nobody has signed in with
	clientKey    = "client." // then an id: one that somebody has
)

const (
	// Anyone can register, so new registrations have their own cap, and push out only each other.
	maxNewClients     = 1000
	newClientLifetime = 7 * 24 * time.Hour
	maxClients        = 5000
	// clientLifetime counts from the last sign-in.
	clientLifetime = 2 * inventory.MaxLogin
	// maxLogins is for each user.
	maxLogins = 100
)

// A Store holds logins and registered clients in the broker. It is safe for concurrent use.
type Store struct{ bucket *store.Bucket }

// NewStore returns the broker's store.
func NewStore(b store.Broker) *Store {
	return &Store{store.NewBucket(b, jetstream.KeyValueConfig{Bucket: "toolfab_logins", TTL: clientLifetime})}
}

// A Login is one user's sign-in to one client, or to the gateway's own pages.
type Login struct {
	Version int    `json:"v"`
	ID      string `json:"id"`
	User    string `json:"user"`
	// Claims are those of the latest ID token.
	Claims json.RawMessage `json:"claims"`
	// Client is zero for a browser.
	Client Client `json:"client,omitzero"`
	// Route is the path that its access tokens open.
	Route   string    `json:"route,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires"`
	// Renewed is when the provider was last asked, or would have been.
	Renewed time.Time `json:"renewed"`
	// Generation counts the uses of its code and refresh tokens. Only the latest ticket works.
	Generation int `json:"generation"`
	// Upstream is the provider's refresh token, sealed with a key that only the tickets hold.
	Upstream string `json:"upstream,omitempty"`

	revision uint64
}

const idTimeDigits, idLength = 14, 30

// newID sorts by time.
func newID() string {
	return fmt.Sprintf("%0*x", idTimeDigits, time.Now().UnixMicro()) + strings.ToLower(rand.Text()[:idLength-idTimeDigits])
}

func ageOf(id string) time.Duration {
	micros, _ := strconv.ParseInt(id[:min(len(id), idTimeDigits)], 16, 64)
	return time.Since(time.UnixMicro(micros))
}

func hashOf(text string) string {
	digest := sha256.Sum256([]byte(text))
	return hex.EncodeToString(digest[:])
}

func loginsOf(user string) string { return loginKey + hashOf(user) + "." }

func unreadable(what string) error {
	return fmt.Errorf("a stored %s is not of version %d, which this release reads: upgrade toolfab", what, version)
}

// login's error matches store.ErrNotFound if the login has been ended.
func (s *Store) login(ctx context.Context, key string) (*Login, error) {
	stored, revision, err := s.bucket.Latest(ctx, key)
	if err != nil {
		return nil, err
	}
	l := &Login{revision: revision}
	if json.Unmarshal(stored, l) != nil || l.Version != version {
		return nil, unreadable("login")
	}
	return l, nil
}

// put writes a login unless it has changed or ended since it was read, in which
// case the error matches store.ErrConflict.
func (s *Store) put(ctx context.Context, l *Login) error {
	revision, err := s.bucket.Update(ctx, loginsOf(l.User)+l.ID, rawjson.Marshal(l), l.revision)
	if err == nil {
		l.revision = revision
	}
	return err
}

// add stores a new login. The user's oldest makes room for it.
func (s *Store) add(ctx context.Context, l *Login) error {
	if err := s.makeRoom(ctx, loginsOf(l.User), maxLogins, inventory.MaxLogin); err != nil {
		return err
	}
	return s.put(ctx, l)
}

// makeRoom erases the keys under a prefix that are too old, and then the oldest, until one more fits.
func (s *Store) makeRoom(ctx context.Context, prefix string, most int, lifetime time.Duration) error {
	ids, err := s.bucket.Names(ctx, prefix)
	slices.Sort(ids)
	for ; err == nil && len(ids) > 0 && (len(ids) >= most || lifetime > 0 && ageOf(ids[0]) > lifetime); ids = ids[1:] {
		err = s.bucket.Erase(ctx, prefix+ids[0])
	}
	return err
}

// Logins lists the logins that have not expired.
func (s *Store) Logins(ctx context.Context) (logins []*Login, err error) {
	names, err := s.bucket.Names(ctx, loginKey)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		switch l, err := s.login(ctx, loginKey+name); {
		case errors.Is(err, store.ErrNotFound):
		case err != nil:
			return nil, err
		case time.Now().Before(l.Expires):
			logins = append(logins, l)
		}
	}
	return logins, nil
}

// EraseLogins ends all of a user's logins. Their access tokens last until the user is disabled.
func (s *Store) EraseLogins(ctx context.Context, user string) error {
	return s.bucket.Erase(ctx, loginsOf(user)+"*")
}

type storedClient struct {
	Version int `json:"v"`
	registration
}

func (s *Store) register(ctx context.Context, c registration) error {
	if err := s.makeRoom(ctx, newClientKey, maxNewClients, newClientLifetime); err != nil {
		return err
	}
	return s.bucket.Put(ctx, newClientKey+c.ID, rawjson.Marshal(storedClient{version, c}))
}

// client's error matches store.ErrNotFound if there is no such registration.
func (s *Store) client(ctx context.Context, id string) (registration, error) {
	if len(id) != idLength || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz0123456789") != "" {
		return registration{}, store.ErrNotFound // it could be a wildcard
	}
	var stored []byte
	err := error(store.ErrNotFound)
	if ageOf(id) < newClientLifetime {
		stored, _, err = s.bucket.Latest(ctx, newClientKey+id)
	}
	if errors.Is(err, store.ErrNotFound) {
		stored, _, err = s.bucket.Latest(ctx, clientKey+id)
	}
	if err != nil {
		return registration{}, err
	}
	var c storedClient
	if json.Unmarshal(stored, &c) != nil || c.Version != version {
		return registration{}, unreadable("client")
	}
	return c.registration, nil
}

// keepClient notes that somebody has signed in with a client, if it is a registered one.
func (s *Store) keepClient(ctx context.Context, id string) error {
	c, err := s.client(ctx, id)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err == nil {
		err = s.makeRoom(ctx, clientKey, maxClients, 0)
	}
	if err == nil {
		err = s.bucket.Put(ctx, clientKey+id, rawjson.Marshal(storedClient{version, c}))
	}
	if err != nil {
		return err
	}
	return s.bucket.Erase(ctx, newClientKey+id)
}
