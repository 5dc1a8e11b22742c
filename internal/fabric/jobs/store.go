package jobs

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/schema"
)

// Where jobs are stored. The stream holds the last message of each subject.
const (
	streamName = "toolfab_jobs"
	queueName  = "dispatch" // the stream's consumer
	blobBucket = "toolfab_job_blobs"

	specPrefix   = "toolfab.jobs.spec." // then the id
	heldPrefix   = "toolfab.jobs.held."
	recordPrefix = "toolfab.jobs.record."
	eventPrefix  = "toolfab.jobs.event." // then the id and a number
	// newsPrefix, then the id, is where a record is repeated once it is stored.
	// One more token marks what only a follower of events wants to hear.
	newsPrefix = "toolfab.news."
	// nudgeSubject tells dispatchers of a change that they did not make.
	nudgeSubject = "toolfab.nudge"
)

// A Client submits and follows jobs. It is safe for concurrent use.
type Client struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	registry *registry.Registry
	stream   *store.Handle[jetstream.Stream]
	blobs    *store.Handle[jetstream.ObjectStore]
	schemas  schema.Inputs
	idle     atomic.Int64 // the calls of WaitIdle under way
	quota    *quota

	// Hits, if it is set before the client is used, learns of the limits that jobs hit.
	Hits *limit.Hits
}

// NewClient makes a client, which holds nothing that needs closing.
func NewClient(js jetstream.JetStream, registry *registry.Registry) *Client {
	conn := js.Conn()
	c := &Client{
		conn: conn, js: js, registry: registry,
		// Only a dispatcher creates the stores.
		stream: store.NewHandle(func(ctx context.Context) (jetstream.Stream, error) { return js.Stream(ctx, streamName) }),
		blobs:  store.NewHandle(func(ctx context.Context) (jetstream.ObjectStore, error) { return js.ObjectStore(ctx, blobBucket) }),
	}
	c.quota = newQuota(c)
	return c
}

// Attach makes a client with a registry of its own, which the caller closes.
// The size bounds a result or a catalog, in bytes.
func Attach(ctx context.Context, js jetstream.JetStream, size int) (*Client, error) {
	conn := js.Conn()
	if confined, err := wire.Denied(ctx, conn, wire.Operator, nil); err != nil {
		return nil, err
	} else if confined {
		return nil, errors.New("this broker credential may only host services: this command needs the broker's own token, so run it with the gateway's inventory")
	}
	registry, err := registry.Open(conn, registry.Options{MaxResult: size, MaxCatalog: size, Stores: js})
	if err != nil {
		return nil, err
	}
	return NewClient(js, registry), nil
}

// Registry returns the workers that the client sees.
func (c *Client) Registry() *registry.Registry { return c.registry }

// inStream makes a request of the stream. One that does not exist has no messages.
func (c *Client) inStream(ctx context.Context, request func(context.Context, jetstream.Stream) error) error {
	err := store.Retry(ctx, func(ctx context.Context) error {
		return c.stream.Do(ctx, func(stream jetstream.Stream) error { return request(ctx, stream) })
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return ErrUnknown
	}
	return err
}

func (c *Client) read(ctx context.Context, subject string) (m *jetstream.RawStreamMsg, err error) {
	err = c.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) (err error) {
		m, err = stream.GetLastMsgForSubject(ctx, subject)
		return err
	})
	return m, err
}

func (c *Client) enqueue(ctx context.Context, prefix string, s *spec, opts ...jetstream.PublishOpt) error {
	data, err := wire.Marshal(s)
	if err != nil {
		return err
	}
	m := &nats.Msg{Subject: prefix + s.ID, Data: data}
	if account := s.account(); account != "" {
		m.Header = nats.Header{ownerHeader: {account}}
	}
	_, err = c.write(ctx, m, opts...)
	return err
}

func (c *Client) write(ctx context.Context, m *nats.Msg, opts ...jetstream.PublishOpt) (revision uint64, err error) {
	opts = append(opts, jetstream.WithRetryAttempts(0))
	err = store.Retry(ctx, func(ctx context.Context) error {
		// A stream that is being made takes messages before any can be read.
		if err := c.made(ctx); err != nil {
			return err
		}
		ack, err := c.js.PublishMsg(ctx, m, opts...)
		if err == nil {
			revision = ack.Sequence
		}
		return err
	})
	return revision, err
}

// made fails, with an error that store.Retry waits out, until the stream has been made.
func (c *Client) made(ctx context.Context) error {
	_, err := c.stream.Open(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return jetstream.ErrNoStreamResponse
	}
	return err
}

// probeTimeout bounds a request that is not repeated.
const probeTimeout = 2 * time.Second

// Probe reports whether the job store takes a write. It also brings the
// client's measure of the store up to date.
func (c *Client) Probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	if _, err := c.js.Publish(ctx, eventPrefix+"probe.0", nil); err != nil { // the event of no job
		return err
	}
	_ = c.quota.refresh(ctx, "", 0) // the next write tries again
	return nil
}

// idOf is the job that a subject of the stream is about.
func idOf(subject string) string {
	_, rest, _ := strings.Cut(strings.TrimPrefix(subject, "toolfab.jobs."), ".")
	id, _, _ := strings.Cut(rest, ".")
	return id
}

// validID refuses an id that could be a wildcard in a subject.
func validID(id string) bool { return len(id) == 32 && strings.Trim(id, "0123456789abcdef") == "" }

func (c *Client) loadSpec(ctx context.Context, id string) (*spec, error) {
	if !validID(id) {
		return nil, ErrUnknown
	}
	m, err := c.read(ctx, specPrefix+id)
	if errors.Is(err, ErrUnknown) {
		m, err = c.read(ctx, heldPrefix+id)
	}
	if err != nil {
		return nil, err
	}
	return parseSpec(m.Data)
}

func (c *Client) load(ctx context.Context, id string) (*record, error) {
	if !validID(id) {
		return nil, ErrUnknown
	}
	m, err := c.read(ctx, recordPrefix+id)
	if err == nil {
		return parseRecord(m.Data, m.Sequence)
	} else if !errors.Is(err, ErrUnknown) {
		return nil, err
	}
	s, err := c.loadSpec(ctx, id)
	if err != nil {
		return nil, err
	}
	return s.record(), nil
}

// overtaken reports whether a write failed because another came first.
func overtaken(err error) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence
}

// errUnchanged is what a change returns to have nothing stored.
var errUnchanged = errors.New("unchanged")

// update stores a change to a record. If the stored one is newer, it applies
// the change to that instead. It returns the newest that it knows of.
func (c *Client) update(ctx context.Context, r *record, change func(*record) error) (*record, error) {
	for {
		next := r.clone()
		if err := change(next); errors.Is(err, errUnchanged) {
			return r, nil
		} else if err != nil {
			return r, err
		}
		next.sumUp()
		data, err := wire.Marshal(next)
		if err != nil {
			return r, err
		}
		next.revision, err = c.write(ctx, &nats.Msg{Subject: recordPrefix + r.ID, Data: data}, jetstream.WithExpectLastSequencePerSubject(r.revision))
		if err == nil {
			c.publishRecord(next, data)
			return next, nil
		}
		if !overtaken(err) {
			return r, err
		}
		newer, err := c.load(ctx, r.ID)
		if err != nil {
			return r, err
		}
		r = newer
	}
}
