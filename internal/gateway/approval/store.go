package approval

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	bucketName  = "toolfab_approvals"
	streamName  = "KV_" + bucketName
	keyPrefix   = "$KV." + bucketName + "." // makes a key its subject in the stream
	idLength    = 12
	readTimeout = 5 * time.Second
)

// The keys of the bucket.
const (
	requestKey = "request." // then an id: a Request
	openKey    = "open."    // then an id: that request may still be open
	callKey    = "call."    // then a call's digest: the id of its latest request
	roundKey   = "round."   // then an id and a number: that round has run
)

// changedSubject carries the id of each request that is written.
const changedSubject = "toolfab.guard.approval"

// bucket opens the store when it is first needed, as most gateways never do.
func (d *Desk) bucket(ctx context.Context) (jetstream.KeyValue, error) {
	if kv := d.kv.Load(); kv != nil {
		return *kv, nil
	}
	kv, err := d.broker.KeyValue(ctx, jetstream.KeyValueConfig{
		Bucket: bucketName, TTL: inventory.MaxApproval + 24*time.Hour, MaxBytes: 128 << 20,
	})
	if err == nil {
		d.kv.Store(&kv)
	}
	return kv, err
}

func decode(stored []byte, revision uint64) (*Request, error) {
	r := &Request{revision: revision}
	if err := json.Unmarshal(stored, r); err != nil || r.Version != version {
		return nil, fmt.Errorf("a stored approval is not of version %d, which this release reads: upgrade toolfab", version)
	}
	if !r.Closed && r.Status != Denied && !r.joinable() {
		r.Status = Expired
	}
	return r, nil
}

// inStream makes a request of the bucket's stream, which may be repeated.
func (d *Desk) inStream(ctx context.Context, request func(context.Context) error) error {
	if _, err := d.bucket(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	return wire.Retry(ctx, request)
}

// read asks the leader for a key, or fails with [ErrNotFound]. The bucket's own
// Get asks any replica, which may not have the last write yet.
func (d *Desk) read(ctx context.Context, key string) (stored *nats.RawStreamMsg, err error) {
	err = d.inStream(ctx, func(ctx context.Context) (err error) {
		stored, err = d.streams.GetLastMsg(streamName, keyPrefix+key, nats.Context(ctx))
		return err
	})
	if errors.Is(err, nats.ErrMsgNotFound) {
		return nil, ErrNotFound
	}
	return stored, err
}

func (d *Desk) get(ctx context.Context, id string) (*Request, error) {
	if id == "" || len(id) > idLength || strings.Trim(id, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return nil, ErrNotFound // it could be a wildcard
	}
	stored, err := d.read(ctx, requestKey+id)
	if err != nil {
		return nil, err
	}
	return decode(stored.Data, stored.Sequence)
}

// put writes a request unless it has changed since it was read, in which case
// the error matches errOvertaken.
func (d *Desk) put(ctx context.Context, r *Request) error {
	kv, err := d.bucket(ctx)
	if err != nil {
		return err
	}
	if r.revision, err = kv.Update(ctx, requestKey+r.ID, rawjson.Marshal(r), r.revision); err != nil {
		return err
	}
	_ = d.broker.Conn().Publish(changedSubject, []byte(r.ID)) // waiters also poll
	return nil
}

// close marks a request as used, and drops the arguments that nobody needs now.
func (d *Desk) close(ctx context.Context, r Request) error {
	r.Closed, r.Arguments, r.Answers = true, nil, nil
	return d.put(ctx, &r)
}

// errOvertaken means that another write came between a read and a write.
var errOvertaken = jetstream.ErrKeyRevisionMismatch

// contend repeats a read and a write that others are racing for. It pauses
// between tries, as a cluster refuses a write while another is under way.
func contend(ctx context.Context, try func() error) error {
	for pause := time.Millisecond; ; pause *= 2 {
		if err := try(); !errors.Is(err, errOvertaken) || pause > time.Second {
			return err
		}
		if err := service.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// join finds the open request for a call's digest, or files the draft as that
// if mayFile agrees. It reports whether the request is new.
func (d *Desk) join(ctx context.Context, digest string, draft Request, mayFile func() error) (r *Request, isNew bool, err error) {
	mayFile = sync.OnceValue(mayFile)
	err = contend(ctx, func() (err error) {
		r, isNew, err = d.tryJoin(ctx, digest, draft, mayFile)
		return err
	})
	return r, isNew, err
}

func (d *Desk) tryJoin(ctx context.Context, digest string, draft Request, mayFile func() error) (*Request, bool, error) {
	kv, err := d.bucket(ctx)
	if err != nil {
		return nil, false, err
	}
	var revision uint64
	switch index, err := d.read(ctx, callKey+digest); {
	case err == nil:
		draft.ID, revision = string(index.Data), index.Sequence
		r, err := d.get(ctx, draft.ID)
		if errors.Is(err, ErrNotFound) { // whoever chose the id has not written it yet
			return &draft, true, d.create(ctx, &draft)
		}
		if err != nil || r.joinable() {
			return r, false, err
		}
	case !errors.Is(err, ErrNotFound):
		return nil, false, err
	}
	if err := mayFile(); err != nil {
		return nil, false, err
	}
	draft.ID = strings.ToLower(rand.Text()[:idLength])
	if _, err := kv.Update(ctx, callKey+digest, []byte(draft.ID), revision); err != nil {
		return nil, false, err
	}
	return &draft, true, d.create(ctx, &draft)
}

// spendRound reports whether a later round of an approved call has yet to run,
// on any gateway.
func (d *Desk) spendRound(ctx context.Context, id string, round int) (bool, error) {
	kv, err := d.bucket(ctx)
	if err != nil {
		return false, err
	}
	if _, err = kv.Create(ctx, fmt.Sprintf("%s%s.%d", roundKey, id, round), nil); errors.Is(err, jetstream.ErrKeyExists) {
		return false, nil
	}
	return err == nil, err
}
