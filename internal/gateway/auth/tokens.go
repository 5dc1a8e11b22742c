package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
)

// version is the format of a stored record.
const version = 1

const bucketName = "toolfab_tokens"

// The keys of the bucket, each followed by a token's hash.
const (
	recordKey = "token."
	usedKey   = "used." // apart from the record, so that a use cannot undo a deletion
)

// quorumKey is written only to see that a cluster still can. Lists pass over
// it, as the use of no token.
const quorumKey = usedKey + "quorum"

// changedSubject tells gateways to drop what they have cached.
const changedSubject = "toolfab.guard.tokens"

// TokenInfo is all that is known of a token. It does not reveal the token.
type TokenInfo struct {
	ID      string    `json:"id"`
	User    string    `json:"username"`
	Groups  []string  `json:"groups,omitempty"`
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	// LastUsed is right to within a minute.
	LastUsed time.Time `json:"last_used,omitzero"`
	// Own is nil for a token that the operator made.
	Own *OwnToken `json:"own,omitempty"`

	hash string
}

// An OwnToken is what is known of a token that a user made in the console.
type OwnToken struct {
	Name string `json:"name"`
	// Claims are those of the login that made it.
	Claims json.RawMessage `json:"claims"`
	// Approves lets it do all that its user may. Otherwise it only reaches tools.
	Approves bool `json:"approves,omitempty"`
}

// Expired reports whether the token's time is up.
func (i TokenInfo) Expired() bool { return !i.Expires.IsZero() && !time.Now().Before(i.Expires) }

type record struct {
	Version int `json:"v"`
	TokenInfo
}

// Tokens stores bearer tokens in the broker, as hashes only. It is safe for concurrent use.
type Tokens struct {
	broker *broker.Broker
	sub    *nats.Subscription
	bucket *store.Bucket
	uses   uses
	cache  atomic.Pointer[sync.Map] // by digest, an *entry; only tokens that exist
}

// OpenTokens returns the broker's store, which holds a subscription until Close.
func OpenTokens(b *broker.Broker) (s *Tokens, err error) {
	s = &Tokens{broker: b, bucket: store.NewBucket(b, jetstream.KeyValueConfig{Bucket: bucketName})}
	s.uses.bucket = s.bucket
	s.cache.Store(new(sync.Map))
	s.sub, err = b.Conn().Subscribe(changedSubject, func(*nats.Msg) { s.cache.Store(new(sync.Map)) })
	return s, err
}

// Close ends the subscription, and writes down the last uses.
func (s *Tokens) Close() {
	_ = s.sub.Unsubscribe() // it fails only if the connection has closed
	s.uses.close()
}

func (s *Tokens) changed() {
	s.cache.Store(new(sync.Map))
	_ = s.broker.Conn().Publish(changedSubject, nil) // caches also go stale by themselves
}

func hashOf(token string) string {
	digest := sha256.Sum256([]byte(token))
	return hex.EncodeToString(digest[:])
}

// NewToken returns a random token.
func NewToken() string { return "tf_" + rand.Text() }

// Add lets a token stand for a user. A lifetime of zero never ends.
func (s *Tokens) Add(ctx context.Context, token, user string, groups []string, lifetime time.Duration) (TokenInfo, error) {
	return s.AddOwn(ctx, token, user, groups, lifetime, nil)
}

// AddOwn is Add for a token that a user makes.
func (s *Tokens) AddOwn(ctx context.Context, token, user string, groups []string, lifetime time.Duration, own *OwnToken) (TokenInfo, error) {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	for _, name := range append([]string{user}, groups...) {
		if name == "" || name != strings.TrimSpace(name) || len(name) > 256 || strings.ContainsFunc(name, unprintable) {
			return TokenInfo{}, fmt.Errorf("%.60q cannot name a user or group: use up to 256 printable characters, with no space at either end", name)
		}
	}
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return TokenInfo{}, errors.New("a token must fit an HTTP header: use ASCII letters, digits and punctuation, with no spaces")
	}
	info := TokenInfo{ID: strings.ToLower(rand.Text()[:10]), User: user, Groups: groups, Created: time.Now().UTC(), Own: own}
	if lifetime > 0 {
		info.Expires = info.Created.Add(lifetime)
	}
	if _, err := s.bucket.Open(ctx); err != nil {
		return TokenInfo{}, err
	}
	if old, err := s.get(ctx, hashOf(token)); err == nil && old.User != user {
		return TokenInfo{}, errors.New("that token belongs to another user: delete it first, or choose another")
	}
	if err := s.bucket.Put(ctx, recordKey+hashOf(token), rawjson.Marshal(record{version, info})); err != nil {
		return TokenInfo{}, fmt.Errorf("storing the token: %w", err)
	}
	s.changed()
	return info, s.flush() // it may have replaced a record with more groups
}

func (s *Tokens) flush() error {
	if err := s.broker.Flush(bucketName); err != nil {
		return fmt.Errorf("the change is in force, but a power loss could undo it: %w", err)
	}
	return nil
}

func decode(hash string, stored []byte) (TokenInfo, error) {
	var r record
	if err := json.Unmarshal(stored, &r); err != nil || r.Version != version {
		return TokenInfo{}, fmt.Errorf("a stored token is not of version %d, which this release reads: upgrade toolfab", version)
	}
	r.hash = hash
	return r.TokenInfo, nil
}

// List returns every token, the oldest first.
func (s *Tokens) List(ctx context.Context) ([]TokenInfo, error) {
	used := s.uses.unwritten()
	var watcher jetstream.KeyWatcher
	err := s.bucket.Do(ctx, func(kv jetstream.KeyValue) (err error) {
		watcher, err = kv.WatchAll(ctx, jetstream.IgnoreDeletes())
		return err
	})
	if err != nil {
		return nil, err
	}
	defer watcher.Stop() //nolint:errcheck // the list is complete by then
	infos := []TokenInfo{}
	for entry := range watcher.Updates() {
		if entry == nil {
			for i := range infos {
				infos[i].LastUsed = used[infos[i].hash]
			}
			slices.SortFunc(infos, func(a, b TokenInfo) int { return a.Created.Compare(b.Created) })
			return infos, nil
		}
		if hash, ok := strings.CutPrefix(entry.Key(), usedKey); ok {
			if at := usedAt(entry); at.After(used[hash]) {
				used[hash] = at
			}
			continue
		}
		info, err := decode(strings.TrimPrefix(entry.Key(), recordKey), entry.Value())
		if err != nil {
			return nil, err
		}
		infos = append(infos, info)
	}
	return nil, errors.Join(errors.New("the broker stopped listing tokens"), ctx.Err())
}

// A TokenMatch picks the tokens that agree with each field that is set. The zero
// value picks none.
type TokenMatch struct{ ID, User, Token string }

func (m TokenMatch) picks(i TokenInfo) bool {
	return m != TokenMatch{} && (m.ID == "" || m.ID == i.ID) && (m.User == "" || m.User == i.User) && (m.Token == "" || hashOf(m.Token) == i.hash)
}

// Delete removes the tokens that any of the matches picks, and returns them.
func (s *Tokens) Delete(ctx context.Context, matches ...TokenMatch) ([]TokenInfo, error) {
	infos, err := s.List(ctx)
	if err != nil {
		return nil, err
	}
	defer s.changed()
	infos = slices.DeleteFunc(infos, func(i TokenInfo) bool {
		return !slices.ContainsFunc(matches, func(m TokenMatch) bool { return m.picks(i) })
	})
	for _, info := range infos {
		err := s.bucket.Do(ctx, func(kv jetstream.KeyValue) error {
			return errors.Join(kv.Purge(ctx, recordKey+info.hash), kv.Purge(ctx, usedKey+info.hash))
		})
		if err != nil {
			return nil, fmt.Errorf("deleting token %s: %w", info.ID, err)
		}
	}
	return infos, s.flush()
}

// The reasons that a token is not accepted. Any other error is the broker's.
var (
	errUnknownToken = errors.New("the token is unknown, or was deleted")
	errExpiredToken = errors.New("the token has expired")
)

const (
	// maxStale bounds how long a deleted token works if the message about its deletion is lost.
	maxStale = 700 * time.Millisecond
	// noteEvery is how often a token's use is written down.
	noteEvery = time.Minute
	// readTimeout outlasts a change of the broker's leader.
	readTimeout = 10 * time.Second
)

type entry struct {
	info        TokenInfo
	read, noted time.Time
	refreshing  atomic.Bool
}

// get reads from the leader, as a replica that is cut off would still have a deleted token.
func (s *Tokens) get(ctx context.Context, hash string) (info TokenInfo, err error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if _, err := s.bucket.Open(ctx); err != nil {
		return TokenInfo{}, err
	}
	var stored []byte
	err = store.Retry(ctx, func(ctx context.Context) (err error) {
		if err = s.bucket.ConfirmQuorum(ctx, quorumKey); err == nil {
			stored, _, err = s.bucket.Latest(ctx, recordKey+hash)
		}
		return err
	})
	if errors.Is(err, store.ErrNotFound) || err == nil && len(stored) == 0 { // a deletion leaves an empty marker
		return TokenInfo{}, errUnknownToken
	} else if err != nil {
		return TokenInfo{}, fmt.Errorf("reading from the broker's leader: %w", err)
	}
	info, err = decode(hash, stored)
	if err == nil && info.Expired() {
		err = errExpiredToken
	}
	return info, err
}

// Inspect looks a token up without counting that as a use.
func (s *Tokens) Inspect(ctx context.Context, token string) (TokenInfo, error) {
	return s.get(ctx, hashOf(token))
}

// Use accepts a token or says why not. Most uses cost a hash and a look-up:
// one caller renews the cached record before it goes stale.
func (s *Tokens) Use(ctx context.Context, token string) (TokenInfo, error) {
	digest, cache := sha256.Sum256([]byte(token)), s.cache.Load()
	fresh := &entry{read: time.Now()}
	if stored, ok := cache.Load(digest); ok {
		e := stored.(*entry)
		age := fresh.read.Sub(e.read)
		if !e.info.Expired() && (age < maxStale/2 || age < maxStale && e.refreshing.Swap(true)) {
			return e.info, nil
		}
		fresh.noted = e.noted
	}
	hash := hex.EncodeToString(digest[:])
	var err error
	if fresh.info, err = s.get(ctx, hash); err != nil {
		cache.Delete(digest)
		return TokenInfo{}, err
	}
	if fresh.read.Sub(fresh.noted) > noteEvery {
		fresh.noted = fresh.read
		s.uses.note(hash, fresh.read)
	}
	cache.Store(digest, fresh)
	return fresh.info, nil
}
