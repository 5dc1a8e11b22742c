package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
)

const (
	usersBucket = "toolfab_users"
	denialsKey  = "denials"
	// denialsSubject tells gateways to read the denials now.
	denialsSubject = "toolfab.guard.users"
	// maxRevoked is for each user, so that no one user fills the record.
	maxRevoked = 100
)

// denials are all that overrules a token which is good in itself. They are one
// record, so a gateway learns with one read that its copy is current.
type denials struct {
	Version int                    `json:"v"`
	Users   map[string]Disablement `json:"users,omitempty"`
	// Revoked is by user, the oldest first.
	Revoked map[string][]revocation `json:"revoked,omitempty"`
}

// A Disablement is the last time that a user was disabled. What was issued to
// them before then stays invalid after it is lifted.
type Disablement struct {
	At     time.Time `json:"at"`
	Lifted bool      `json:"lifted,omitempty"`
}

// InForce reports whether the user is disabled now.
func (d Disablement) InForce() bool { return !d.At.IsZero() && !d.Lifted }

// A revocation refuses a login's access tokens until the last has expired.
type revocation struct {
	Login string    `json:"login"`
	Until time.Time `json:"until"`
}

// Users stores who is disabled, and which logins are revoked. It is safe for concurrent use.
type Users struct {
	broker *broker.Broker
	bucket *store.Bucket
}

// NewUsers returns the broker's store.
func NewUsers(b *broker.Broker) *Users {
	return &Users{b, store.NewBucket(b, jetstream.KeyValueConfig{Bucket: usersBucket})}
}

func (u *Users) read(ctx context.Context) (*denials, uint64, error) {
	d := &denials{Version: version, Users: map[string]Disablement{}, Revoked: map[string][]revocation{}}
	stored, revision, err := u.bucket.Latest(ctx, denialsKey)
	if errors.Is(err, store.ErrNotFound) || u.neverMade(ctx, err) {
		return d, 0, nil
	} else if err != nil {
		return nil, 0, fmt.Errorf("reading who is disabled: %w", err)
	}
	if json.Unmarshal(stored, d) != nil || d.Version != version {
		return nil, 0, fmt.Errorf("the list of disabled users is not of version %d, which this release reads: upgrade toolfab", version)
	}
	return d, revision, nil
}

// neverMade reports whether a read failed because the broker has no such store
// and refuses to make it, as on a full disk. Nobody can have been disabled then.
func (u *Users) neverMade(ctx context.Context, failure error) bool {
	if _, refused := errors.AsType[*jetstream.APIError](failure); !refused {
		return false
	}
	_, err := u.broker.JetStream().KeyValue(ctx, usersBucket)
	return errors.Is(err, jetstream.ErrBucketNotFound)
}

func (u *Users) change(ctx context.Context, edit func(*denials)) error {
	err := store.RetryOnConflict(ctx, func() error {
		d, revision, err := u.read(ctx)
		if err != nil {
			return err
		}
		maps.DeleteFunc(d.Revoked, func(_ string, list []revocation) bool {
			return !slices.ContainsFunc(list, func(r revocation) bool { return time.Now().Before(r.Until) })
		})
		edit(d)
		_, err = u.bucket.Update(ctx, denialsKey, rawjson.Marshal(d), revision)
		return err
	})
	if err != nil {
		return err
	}
	_ = u.broker.Conn().Publish(denialsSubject, nil) // gateways also poll
	if err := u.broker.Flush(usersBucket); err != nil {
		return fmt.Errorf("the change is in force, but a power loss could undo it: %w", err)
	}
	return nil
}

// Disablements returns, by user, everyone who is or once was disabled.
func (u *Users) Disablements(ctx context.Context) (map[string]Disablement, error) {
	d, _, err := u.read(ctx)
	if err != nil {
		return nil, err
	}
	return d.Users, nil
}

// Disable has every gateway refuse a user, and end their calls and sessions, within [SpreadTime].
func (u *Users) Disable(ctx context.Context, user string) error {
	return u.change(ctx, func(d *denials) { d.Users[user] = Disablement{At: time.Now().UTC()} })
}

// Enable lets a disabled user sign in again.
func (u *Users) Enable(ctx context.Context, user string) error {
	return u.change(ctx, func(d *denials) {
		if old, ok := d.Users[user]; ok {
			d.Users[user] = Disablement{At: old.At, Lifted: true}
		}
	})
}

// Revoke has every gateway refuse a login's access tokens, of which the last expires at until.
func (u *Users) Revoke(ctx context.Context, user, login string, until time.Time) error {
	return u.change(ctx, func(d *denials) {
		list := d.Revoked[user]
		list = append(list, revocation{login, until.UTC()})
		d.Revoked[user] = list[max(0, len(list)-maxRevoked):]
	})
}
