package accounts

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	bucketName = "toolfab_accounts"
	version    = 1
	// changedSubject tells one gateway that an owner's record has changed.
	changedSubject = "toolfab.guard.accounts"
	// maxSecret is the longest secret, in bytes.
	maxSecret = 16 << 10
	grantSlot = "/grant"
)

// An owner is one user at one service, and has one record.
type owner struct {
	User    string `json:"user"`
	Service string `json:"service"`
}

func userPrefix(user string) string {
	return "u." + base64.RawURLEncoding.EncodeToString([]byte(user)) + "."
}

func (o owner) key() string {
	return userPrefix(o.User) + base64.RawURLEncoding.EncodeToString([]byte(o.Service))
}

type record struct {
	Version int `json:"v"`
	// Secrets has the names of [service.Account.Secrets].
	Secrets    map[string]sealed `json:"secrets,omitempty"`
	Connection *connection       `json:"connection,omitempty"`

	revision uint64
}

// A connection is an account that its user has connected by OAuth.
type connection struct {
	ID       string    `json:"id"`
	Audience string    `json:"audience"`
	Made     time.Time `json:"made"`
	// Refreshing means that some gateway is spending the refresh token.
	Refreshing bool `json:"refreshing,omitempty"`
	// Ended means that the OAuth server has refused to renew it.
	Ended bool   `json:"ended,omitempty"`
	Grant sealed `json:"grant"`
}

// A Store holds users' credentials in the broker, encrypted. Listing and deleting
// need no key. It is safe for concurrent use.
type Store struct {
	broker    *broker.Broker
	bucket    *store.Bucket
	inventory func() *inventory.Inventory
	loaded    atomic.Pointer[loadedKeys]
}

type loadedKeys struct {
	from *inventory.Inventory
	ring keyring
}

// NewStore returns the broker's store, whose keys are those of the inventory in force.
func NewStore(b *broker.Broker, inv func() *inventory.Inventory) *Store {
	return &Store{broker: b, bucket: store.NewBucket(b, jetstream.KeyValueConfig{Bucket: bucketName}), inventory: inv}
}

// HasKey reports whether a process with an inventory can store credentials.
func HasKey(inv *inventory.Inventory) bool {
	if ownsKey(inv) {
		return true
	}
	ring, err := loadKeys(inv, false)
	return len(ring) > 0 || err != nil // using it says what is wrong
}

// keys returns a ring that is empty only if toWrite is not set.
func (s *Store) keys(toWrite bool) (keyring, error) {
	inv := s.inventory()
	if loaded := s.loaded.Load(); loaded != nil && loaded.from == inv {
		return loaded.ring, nil
	}
	ring, err := loadKeys(inv, toWrite)
	if len(ring) > 0 {
		s.loaded.Store(&loadedKeys{inv, ring})
	} else if toWrite && err == nil {
		err = ErrNoKey
	}
	return ring, err
}

// read returns an empty record if there is none.
func (s *Store) read(ctx context.Context, o owner) (*record, error) {
	r := &record{Version: version, Secrets: map[string]sealed{}}
	data, revision, err := s.bucket.Latest(ctx, o.key())
	if errors.Is(err, store.ErrNotFound) {
		return r, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading users' credentials: %w", err)
	}
	if json.Unmarshal(data, r) != nil || r.Version != version {
		return nil, fmt.Errorf("the credentials of %q for %s are not of version %d, which this release reads: upgrade toolfab", o.User, o.Service, version)
	}
	r.revision = revision
	return r, nil
}

// write fails with [store.ErrConflict] if the record has changed since it was read.
func (s *Store) write(ctx context.Context, o owner, r *record) (err error) {
	if len(r.Secrets) == 0 && r.Connection == nil {
		return s.bucket.Erase(ctx, o.key())
	}
	r.revision, err = s.bucket.Update(ctx, o.key(), rawjson.Marshal(r), r.revision)
	return err
}

// update stores what edit makes of a record, if it reports a change.
func (s *Store) update(ctx context.Context, o owner, edit func(*record) bool) (changed bool, err error) {
	err = store.RetryOnConflict(ctx, func() error {
		r, err := s.read(ctx, o)
		if changed = err == nil && edit(r); !changed {
			return err
		}
		return s.write(ctx, o, r)
	})
	if err != nil || !changed {
		return false, err
	}
	return true, s.broker.Flush(bucketName)
}

// change is update for what workers must hear of.
func (s *Store) change(ctx context.Context, o owner, edit func(*record) bool) (bool, error) {
	changed, err := s.update(ctx, o, edit)
	if changed {
		s.announce(o)
	}
	return changed, err
}

func (s *Store) announce(o owner) {
	_ = s.broker.Conn().Publish(changedSubject, rawjson.Marshal(o)) // else a session lasts until it is idle
}

// An invalidSecret cannot be sent in a header or a variable.
type invalidSecret string

func (e invalidSecret) Error() string { return string(e) }

// Set stores a user's secret.
func (s *Store) Set(ctx context.Context, secret service.FiledSecret) error {
	switch {
	case secret.Value == "":
		return invalidSecret("the secret is empty")
	case len(secret.Value) > maxSecret || strings.ContainsRune(secret.Value, 0):
		return invalidSecret(fmt.Sprintf("a secret is text of at most %d bytes", maxSecret))
	}
	ring, err := s.keys(true)
	if err != nil {
		return err
	}
	o := owner{secret.User, secret.Service}
	_, err = s.change(ctx, o, func(r *record) bool {
		r.Secrets[secret.Scheme] = ring.seal(slot{o, secret.Scheme}, []byte(secret.Value))
		return true
	})
	return err
}

// A Held names a credential that is stored.
type Held struct {
	Service string `json:"service"`
	User    string `json:"user"`
	Scheme  string `json:"scheme,omitempty"`
	// OAuth marks a connected account.
	OAuth bool `json:"oauth,omitempty"`
}

// Compare orders by service, user and scheme.
func (h Held) Compare(other Held) int {
	return cmp.Or(cmp.Compare(h.Service, other.Service), cmp.Compare(h.User, other.User), cmp.Compare(h.Scheme, other.Scheme))
}

// Delete removes one secret. With no scheme, it also removes a connected account.
// It reports whether there was any.
func (s *Store) Delete(ctx context.Context, h Held) (bool, error) {
	return s.change(ctx, owner{h.User, h.Service}, func(r *record) bool {
		_, existed := r.Secrets[h.Scheme]
		delete(r.Secrets, h.Scheme)
		if h.Scheme == "" && r.Connection != nil {
			r.Connection, existed = nil, true
		}
		return existed
	})
}

// DeleteUser removes all of a user's credentials.
func (s *Store) DeleteUser(ctx context.Context, user string) error {
	owners, err := s.owners(ctx, userPrefix(user))
	if len(owners) == 0 {
		return err
	}
	for _, o := range owners {
		if err := s.bucket.Erase(ctx, o.key()); err != nil {
			return err
		}
		s.announce(o)
	}
	return s.broker.Flush(bucketName)
}

const everyone = "u."

func (s *Store) owners(ctx context.Context, prefix string) (all []owner, err error) {
	names, err := s.bucket.Names(ctx, prefix)
	for _, name := range names {
		if parts := strings.Split(prefix+name, "."); len(parts) == 3 {
			user, _ := base64.RawURLEncoding.DecodeString(parts[1]) // key wrote them
			svc, _ := base64.RawURLEncoding.DecodeString(parts[2])
			all = append(all, owner{string(user), string(svc)})
		}
	}
	return all, err
}

// List names a user's credentials, or everyone's if the user is empty.
func (s *Store) List(ctx context.Context, user string) ([]Held, error) {
	prefix := everyone
	if user != "" {
		prefix = userPrefix(user)
	}
	owners, err := s.owners(ctx, prefix)
	all := []Held{}
	for _, o := range owners {
		r, err := s.read(ctx, o)
		if err != nil {
			return nil, err
		}
		if r.Connection != nil {
			all = append(all, Held{Service: o.Service, User: o.User, OAuth: true})
		}
		for scheme := range r.Secrets {
			all = append(all, Held{Service: o.Service, User: o.User, Scheme: scheme})
		}
	}
	slices.SortStableFunc(all, Held.Compare)
	return all, err
}

// rekey encrypts everything with the first key. It counts the values that it
// changed, and those that it could not.
func (s *Store) rekey(ctx context.Context) (changed, left int, err error) {
	ring, err := s.keys(false)
	if len(ring) < 2 {
		return 0, 0, err
	}
	owners, err := s.owners(ctx, everyone)
	for _, o := range owners {
		var did, missed int
		if _, err := s.update(ctx, o, func(r *record) bool {
			did, missed = r.rekey(ring, o)
			return did > 0
		}); err != nil {
			return changed, left, err
		}
		changed, left = changed+did, left+missed
	}
	return changed, left, err
}

func (r *record) rekey(ring keyring, o owner) (changed, left int) {
	again := func(name string, value sealed) sealed {
		if value.Key == ring[0].id {
			return value
		}
		plain, err := ring.open(slot{o, name}, value)
		if err != nil {
			left++
			return value
		}
		changed++
		return ring.seal(slot{o, name}, plain)
	}
	for name, value := range r.Secrets {
		r.Secrets[name] = again(name, value)
	}
	if c := r.Connection; c != nil {
		c.Grant = again(grantSlot, c.Grant)
	}
	return changed, left
}
