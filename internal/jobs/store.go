package jobs

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/rawjson"
	"github.com/toolfab/toolfab/internal/remote"
	"github.com/toolfab/toolfab/internal/wire"
)

// Where jobs are kept. The stream holds the last message of each subject.
const (
	streamName = "toolfab_jobs"
	blobBucket = "toolfab_job_blobs"

	specPrefix = "toolfab.jobs.spec." // then the id
	heldPrefix = "toolfab.jobs.held."
	logPrefix  = "toolfab.jobs.log." // then the id, and "record" or "event.<n>"
	// savedPrefix is where the broker repeats the log once it is stored.
	savedPrefix = "toolfab.saved."
	// nudgeSubject tells dispatchers of a change that they did not make.
	nudgeSubject = "toolfab.nudge"
)

func recordSubject(id string) string { return logPrefix + id + ".record" }

// patience is how long a request to the store waits out a broker that is away.
const patience = 30 * time.Second

var errNoStore = errors.New("the broker's job store does not answer: check that the broker is running, with toolfab serve or a worker on it")

// A Client submits and follows jobs. It is safe for concurrent use.
type Client struct {
	conn     *nats.Conn
	js       jetstream.JetStream
	registry *remote.Registry
	stream   atomic.Pointer[jetstream.Stream]
	schemas  schemas
}

// NewClient makes a client, which holds nothing that needs closing.
func NewClient(conn *nats.Conn, registry *remote.Registry) (*Client, error) {
	js, err := jetstream.New(conn)
	return &Client{conn: conn, js: js, registry: registry}, err
}

// Attach makes a client with a registry of its own, which the caller closes.
// The limit is on a result or a catalog, in bytes.
func Attach(conn *nats.Conn, limit int) (*Client, error) {
	if confined, err := wire.Denied(conn, wire.Operator, nil); err != nil {
		return nil, err
	} else if confined {
		return nil, errors.New("this broker credential may only host services: jobs need the broker's own token")
	}
	registry, err := remote.Open(conn, remote.Options{MaxResult: limit, MaxCatalog: limit})
	if err != nil {
		return nil, err
	}
	c, err := NewClient(conn, registry)
	if err != nil {
		registry.Close()
	}
	return c, err
}

// Registry returns the workers that the client sees.
func (c *Client) Registry() *remote.Registry { return c.registry }

func retry(ctx context.Context, request func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errNoStore)
	defer cancel()
	return wire.Retry(ctx, request)
}

// inStream makes a request of the stream. One that does not exist has no messages.
func (c *Client) inStream(ctx context.Context, request func(context.Context, jetstream.Stream) error) error {
	err := retry(ctx, func(ctx context.Context) error {
		if c.stream.Load() == nil {
			stream, err := c.js.Stream(ctx, streamName)
			if err != nil {
				return err
			}
			c.stream.Store(&stream)
		}
		return request(ctx, *c.stream.Load())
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

func (c *Client) write(ctx context.Context, subject string, data []byte, opts ...jetstream.PublishOpt) (revision uint64, err error) {
	opts = append(opts, jetstream.WithRetryAttempts(0))
	err = retry(ctx, func(ctx context.Context) error {
		ack, err := c.js.Publish(ctx, subject, data, opts...)
		if err == nil {
			revision = ack.Sequence
		}
		return err
	})
	return revision, err
}

// validID keeps a wildcard out of a subject.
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
	m, err := c.read(ctx, recordSubject(id))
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
		var err error
		next.revision, err = c.write(ctx, recordSubject(r.ID), rawjson.Marshal(next), jetstream.WithExpectLastSequencePerSubject(r.revision))
		if err == nil {
			return next, nil
		}
		if api, ok := errors.AsType[*jetstream.APIError](err); !ok || api.ErrorCode != jetstream.JSErrCodeStreamWrongLastSequence {
			return r, err
		}
		newer, err := c.load(ctx, r.ID)
		if err != nil {
			return r, err
		}
		r = newer
	}
}

// blobTimeout is for one try at moving a payload of the largest size.
const blobTimeout = 20 * time.Second

// pack keeps a value inline if its share of one NATS message has room for it.
func pack[T any](ctx context.Context, c *Client, id string, shares int, value T) (payload, error) {
	data := rawjson.Marshal(value)
	if len(data) <= int(min(c.conn.MaxPayload(), 1<<20))/4/shares {
		return payload{JSON: data}, nil
	}
	p := payload{Blob: id + "." + newID()}
	return p, c.inBlobs(ctx, func(ctx context.Context, blobs jetstream.ObjectStore) error {
		_, err := blobs.PutBytes(ctx, p.Blob, data)
		return err
	})
}

func unpack[T any](ctx context.Context, c *Client, p payload) (value T, err error) {
	if p.Blob != "" {
		err = c.inBlobs(ctx, func(ctx context.Context, blobs jetstream.ObjectStore) (err error) {
			p.JSON, err = blobs.GetBytes(ctx, p.Blob)
			return err
		})
	}
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return value, ErrUnknown
	} else if err == nil && p.JSON != nil {
		err = json.Unmarshal(p.JSON, &value)
	}
	return value, err
}

func (c *Client) inBlobs(ctx context.Context, request func(context.Context, jetstream.ObjectStore) error) error {
	return retry(ctx, func(attempt context.Context) error {
		blobs, err := c.js.ObjectStore(attempt, blobBucket)
		if errors.Is(err, jetstream.ErrBucketNotFound) { // a dispatcher is about to make it
			return fmt.Errorf("%w: %w", nats.ErrNoResponders, err)
		} else if err != nil {
			return err
		}
		transfer, cancel := context.WithTimeout(ctx, blobTimeout)
		defer cancel()
		return request(transfer, blobs)
	})
}
