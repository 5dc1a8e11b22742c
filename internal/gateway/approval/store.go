package approval

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	bucketName = "toolfab_approvals"
	idLength   = 12
)

// The keys of the bucket.
const (
	requestKey = "request." // then an id: a Request
	openKey    = "open."    // then an id: that request may still be open
	userKey    = "user."    // then a user's digest and an id: the same, by user
	callKey    = "call."    // then a call's digest: the id of its latest request
	roundKey   = "round."   // then an id and a number: that round has run
	quorumKey  = "quorum"   // written only to see that a cluster still can
)

func userPrefix(user string) string {
	return userKey + hex.EncodeToString(service.Digest([]string{user})[:16]) + "."
}

// writeTimeout bounds a write that must finish though the caller has left.
const writeTimeout = 5 * time.Second

// changedSubject carries the id of each request that is written.
const changedSubject = "toolfab.guard.approval"

// owedSubject asks the gateways to write the audit lines that are owed.
const owedSubject = "toolfab.guard.owed"

func newBucket(b store.Broker) *store.Bucket {
	return store.NewBucket(b, jetstream.KeyValueConfig{Bucket: bucketName, TTL: inventory.MaxApproval + 24*time.Hour, MaxBytes: 128 << 20})
}

func decode(stored []byte, revision uint64) (*Request, error) {
	r := &Request{revision: revision}
	if err := json.Unmarshal(stored, r); err != nil || r.Version != version {
		return nil, fmt.Errorf("a stored approval is not of version %d, which this release reads: upgrade toolfab", version)
	}
	if !r.Closed && r.Status != Denied && !r.joinable() {
		r.Status = Expired
	}
	if r.previewing() && time.Since(r.Created) > previewOverdue {
		r.Preview.Running, r.Preview.Failed, r.Preview.Text = false, true, "its gateway stopped, or could not store the result"
	}
	return r, nil
}

// confirmTimeout outlasts a change of the broker's leader.
const confirmTimeout = 10 * time.Second

// confirmQuorum comes before requests are shown. A server that is cut off from
// its cluster would show them as they were then.
func (d *Desk) confirmQuorum(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	if _, err := d.bucket.Open(ctx); err != nil {
		return err
	}
	if err := store.Retry(ctx, func(ctx context.Context) error { return d.bucket.ConfirmQuorum(ctx, quorumKey) }); err != nil {
		return fmt.Errorf("the broker cannot confirm that its approvals are up to date: %w", err)
	}
	return nil
}

// flush follows each write that ends an approval, which a power loss would
// otherwise bring back.
func (d *Desk) flush() error { return d.broker.Flush(bucketName) }

// Get reads a request, whatever became of it.
func (d *Desk) Get(ctx context.Context, id string) (*Request, error) {
	if id == "" || len(id) > idLength || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return nil, ErrNotFound // it could be a wildcard
	}
	stored, revision, err := d.bucket.Latest(ctx, requestKey+id)
	if errors.Is(err, store.ErrNotFound) {
		return nil, ErrNotFound
	} else if err != nil {
		return nil, err
	}
	return decode(stored, revision)
}

// put writes a request unless it has changed since it was read, in which case
// the error matches store.ErrConflict.
func (d *Desk) put(ctx context.Context, r *Request) (err error) {
	if r.revision, err = d.bucket.Update(ctx, requestKey+r.ID, rawjson.Marshal(r), r.revision); err != nil {
		return err
	}
	_ = d.broker.Conn().Publish(changedSubject, []byte(r.ID)) // waiters also poll
	return nil
}

// errUnchanged is what a change returns to have nothing stored.
var errUnchanged = errors.New("unchanged")

// update applies a change to the latest version of a request.
func (d *Desk) update(ctx context.Context, id string, change func(*Request) error) (r *Request, err error) {
	err = store.RetryOnConflict(ctx, func() (err error) {
		if r, err = d.Get(ctx, id); err != nil {
			return err
		}
		if err := change(r); err != nil {
			return err
		}
		return d.put(ctx, r)
	})
	if errors.Is(err, errUnchanged) {
		return r, nil
	}
	return r, err
}

// close marks a request as used, and drops the arguments that nobody needs now.
func (r *Request) close() {
	r.Closed, r.Arguments, r.Answers, r.Defaults, r.Preview = true, nil, nil, nil, nil
	r.Claims = nil
}

// openRequestOf is the request that a call's digest can join, or nil.
func (d *Desk) openRequestOf(ctx context.Context, digest string) (*Request, error) {
	id, _, err := d.bucket.Latest(ctx, callKey+digest)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r, err := d.Get(ctx, string(id))
	if errors.Is(err, ErrNotFound) || err == nil && !r.joinable() {
		return nil, nil
	}
	return r, err
}

// join finds the open request for a call's digest, or files the draft as that
// if mayFile agrees. It reports whether the request is new.
func (d *Desk) join(ctx context.Context, digest string, draft Request, mayFile func() error) (r *Request, isNew bool, err error) {
	mayFile = sync.OnceValue(mayFile)
	err = store.RetryOnConflict(ctx, func() (err error) {
		r, isNew, err = d.tryJoin(ctx, digest, draft, mayFile)
		return err
	})
	return r, isNew, err
}

func (d *Desk) tryJoin(ctx context.Context, digest string, draft Request, mayFile func() error) (*Request, bool, error) {
	id, revision, err := d.bucket.Latest(ctx, callKey+digest)
	switch {
	case err == nil:
		draft.ID = string(id)
		r, err := d.Get(ctx, draft.ID)
		if errors.Is(err, ErrNotFound) { // whoever chose the id has not written it yet
			return &draft, true, d.create(ctx, &draft)
		}
		if err != nil || r.joinable() {
			return r, false, err
		}
	case !errors.Is(err, store.ErrNotFound):
		return nil, false, err
	}
	if err := mayFile(); err != nil {
		return nil, false, err
	}
	draft.ID = strings.ToLower(rand.Text()[:idLength])
	if _, err := d.bucket.Update(ctx, callKey+digest, []byte(draft.ID), revision); err != nil {
		return nil, false, err
	}
	return &draft, true, d.create(ctx, &draft)
}

// spendRound reports whether a later round of an approved call has yet to run,
// on any gateway.
func (d *Desk) spendRound(ctx context.Context, id string, round int) (bool, error) {
	_, err := d.bucket.Update(ctx, fmt.Sprintf("%s%s.%d", roundKey, id, round), nil, 0)
	if errors.Is(err, store.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}

func (r *Request) marks() []string { return []string{userPrefix(r.User) + r.ID, openKey + r.ID} }

// create writes a new request. Its marks come first, so none goes unlisted.
func (d *Desk) create(ctx context.Context, r *Request) error {
	for _, mark := range r.marks() {
		if err := d.bucket.Put(ctx, mark, nil); err != nil {
			return err
		}
	}
	return d.put(ctx, r)
}

// eachOpen visits the open requests. It reads only those that are marked, and
// retires any that have closed or expired, so the days of history cost nothing.
func (d *Desk) eachOpen(ctx context.Context, visit func(*Request)) error {
	if err := d.confirmQuorum(ctx); err != nil {
		return err
	}
	ids, err := d.bucket.Names(ctx, openKey)
	if err != nil {
		return err
	}
	return d.visit(ctx, ids, visit)
}

func (d *Desk) visit(ctx context.Context, ids []string, visit func(*Request)) error {
	for _, id := range ids {
		switch r, err := d.Get(ctx, id); {
		case errors.Is(err, ErrNotFound): // it is about to be written
		case err != nil:
			return err
		case r.joinable():
			visit(r)
		default:
			_ = d.retire(ctx, r) // the next visit tries again
		}
	}
	return nil
}

// retire closes a request, whose arguments would otherwise take up room for
// days, and removes its marks. A command leaves to a gateway one that needs an audit line.
func (d *Desk) retire(ctx context.Context, r *Request) error {
	// A denial that nobody heard, though nobody left, lost its caller to a crash.
	owed := r.Owed || !r.Closed && (r.Left && r.Status == Expired || !r.Left && r.Status == Denied)
	if owed && d.Record == nil {
		return nil
	}
	if owed || !r.Closed {
		r.close()
		r.Owed = false
		if err := d.put(ctx, r); err != nil {
			return err
		}
		if owed {
			d.record(r)
		}
	}
	for _, mark := range r.marks() {
		if err := d.bucket.Erase(ctx, mark); err != nil {
			return err
		}
	}
	return nil
}
