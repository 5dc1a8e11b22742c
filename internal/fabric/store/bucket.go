package store

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/service"
)

// leaderTimeout bounds a request to a bucket's leader, with its retries.
const leaderTimeout = 5 * time.Second

// The errors of a [Bucket] that callers act on.
var (
	ErrNotFound = jetstream.ErrKeyNotFound
	// ErrConflict means that another write came between a read and an update.
	ErrConflict = jetstream.ErrKeyRevisionMismatch
)

// A Broker creates buckets with the replicas and size that its servers allow.
type Broker interface {
	Conn() *nats.Conn
	JetStream() jetstream.JetStream
	Replicated() bool
	KeyValue(context.Context, jetstream.KeyValueConfig) (jetstream.KeyValue, error)
}

// A Bucket is the handle of a key-value store.
type Bucket struct {
	*Handle[jetstream.KeyValue]
	conn   *nats.Conn
	domain string
	stream string
	prefix string // makes a key its subject in the stream

	replicated func() bool
	confirming singleflight.Group
	confirmed  atomic.Pointer[time.Time] // when the last write of ConfirmQuorum that succeeded began
}

// NewBucket makes a handle, which creates the bucket once it is used.
func NewBucket(b Broker, config jetstream.KeyValueConfig) *Bucket {
	open := func(ctx context.Context) (jetstream.KeyValue, error) { return b.KeyValue(ctx, config) }
	return &Bucket{
		Handle: NewHandle(open), conn: b.Conn(), domain: b.JetStream().Options().Domain,
		stream: "KV_" + config.Bucket, prefix: "$KV." + config.Bucket + ".", replicated: b.Replicated,
	}
}

// Get reads a key from any replica, which may not have the last write yet.
func (b *Bucket) Get(ctx context.Context, key string) (entry jetstream.KeyValueEntry, err error) {
	if _, err := b.Open(ctx); err != nil {
		return nil, err
	}
	err = Retry(ctx, func(ctx context.Context) error {
		return b.Do(ctx, func(kv jetstream.KeyValue) (err error) {
			entry, err = kv.Get(ctx, key)
			return err
		})
	})
	return entry, err
}

// Latest reads a key from the leader, with the revision to give [Bucket.Update].
func (b *Bucket) Latest(ctx context.Context, key string) (value []byte, revision uint64, err error) {
	err = b.askLeader(ctx, func(js nats.JetStreamManager, ctx nats.ContextOpt) error {
		m, err := js.GetLastMsg(b.stream, b.prefix+key, ctx)
		if err == nil {
			value, revision = m.Data, m.Sequence
		}
		return err
	})
	if errors.Is(err, nats.ErrMsgNotFound) {
		err = ErrNotFound
	}
	return value, revision, err
}

// QuorumLease is less than the 4 s that a cluster waits before it elects another leader.
const QuorumLease = 2 * time.Second

// ConfirmQuorum makes sure that the leader still is one, by writing to a spare
// key once in each [QuorumLease]. A leader that is cut off answers reads for up
// to 20 s, but cannot write.
func (b *Bucket) ConfirmQuorum(ctx context.Context, key string) error {
	if last := b.confirmed.Load(); !b.replicated() || last != nil && time.Since(*last) < QuorumLease {
		return nil
	}
	written := b.confirming.DoChan("", func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), QuorumLease) // others wait for it too
		defer cancel()
		began := time.Now()
		err := b.Put(ctx, key, nil)
		if err == nil {
			b.confirmed.Store(&began)
		}
		return nil, err
	})
	select {
	case result := <-written:
		return result.Err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Names lists what follows a prefix in the keys that have it. The prefix ends in a dot.
func (b *Bucket) Names(ctx context.Context, prefix string) (names []string, err error) {
	err = b.askLeader(ctx, func(js nats.JetStreamManager, ctx nats.ContextOpt) error {
		info, err := js.StreamInfo(b.stream, &nats.StreamInfoRequest{SubjectsFilter: b.prefix + prefix + ">"}, ctx)
		if err != nil {
			return err
		}
		for subject := range info.State.Subjects {
			names = append(names, strings.TrimPrefix(subject, b.prefix+prefix))
		}
		return nil
	})
	return names, err
}

// Erase removes a key. JetStream's own Delete leaves a marker, which
// [Bucket.Latest] and [Bucket.Names] would take for the key.
func (b *Bucket) Erase(ctx context.Context, key string) error {
	return b.askLeader(ctx, func(js nats.JetStreamManager, ctx nats.ContextOpt) error {
		return js.PurgeStream(b.stream, &nats.StreamPurgeRequest{Subject: b.prefix + key}, ctx)
	})
}

// askLeader uses the client's older API, as the newer reads from any replica.
func (b *Bucket) askLeader(ctx context.Context, request func(nats.JetStreamManager, nats.ContextOpt) error) error {
	js, err := b.conn.JetStream(nats.Domain(b.domain))
	if err != nil {
		return err
	}
	if _, err := b.Open(ctx); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, leaderTimeout)
	defer cancel()
	return Retry(ctx, func(ctx context.Context) error {
		return b.Do(ctx, func(jetstream.KeyValue) error { return request(js, nats.Context(ctx)) })
	})
}

// Put writes a key, whatever it held.
func (b *Bucket) Put(ctx context.Context, key string, value []byte) error {
	return b.Do(ctx, func(kv jetstream.KeyValue) error {
		_, err := kv.Put(ctx, key, value)
		return err
	})
}

// Update writes a key if it is still at a revision, which is zero for a new
// key, and returns the next. Otherwise the error matches [ErrConflict].
func (b *Bucket) Update(ctx context.Context, key string, value []byte, revision uint64) (next uint64, err error) {
	err = b.Do(ctx, func(kv jetstream.KeyValue) (err error) {
		next, err = kv.Update(ctx, key, value, revision)
		return err
	})
	return next, err
}

// RetryOnConflict repeats a read and an update that others are racing for. It
// pauses between tries, as a cluster refuses a write while another is under way.
func RetryOnConflict(ctx context.Context, try func() error) error {
	const retries = 10
	backoff := service.Backoff{First: time.Millisecond, Longest: time.Second}
	for range retries {
		if err := try(); !errors.Is(err, ErrConflict) {
			return err
		}
		if err := backoff.Sleep(ctx); err != nil {
			return err
		}
	}
	return try()
}
