package jobs

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/fabric/wire"
)

// A payload is a JSON value, or else its name in the object store.
type payload struct {
	JSON json.RawMessage `json:"json,omitempty"`
	Blob string          `json:"blob,omitempty"`
}

// blobTimeout is for one try at moving a payload of the largest size.
const blobTimeout = 20 * time.Second

// pack leaves a value inline if its share of one NATS message has room for it.
// One that is not small must fit the quota.
func pack[T any](ctx context.Context, c *Client, job Head, shares int, value T) (payload, error) {
	data, err := wire.Marshal(&value)
	if err != nil {
		return payload{}, err
	}
	if len(data) > smallValue {
		done, err := c.quota.reserve(ctx, job, int64(len(data)))
		if err != nil {
			return payload{}, err
		}
		defer done()
	}
	return c.packJSON(ctx, job.ID, shares, data)
}

func (c *Client) packJSON(ctx context.Context, id string, shares int, data json.RawMessage) (payload, error) {
	if len(data) <= int(min(c.conn.MaxPayload(), 1<<20))/4/shares {
		return payload{JSON: data}, nil
	}
	p := payload{Blob: id + "." + NewID()}
	meta := jetstream.ObjectMeta{Name: p.Blob, Opts: &jetstream.ObjectMetaOptions{ChunkSize: store.ObjectChunk(c.conn)}}
	return p, c.inBlobs(ctx, func(ctx context.Context, blobs jetstream.ObjectStore) error {
		_, err := blobs.Put(ctx, meta, bytes.NewReader(data))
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
		err = wire.Unmarshal(p.JSON, &value)
	}
	return value, err
}

func (c *Client) listBlobs(ctx context.Context) (all []*jetstream.ObjectInfo, err error) {
	err = c.inBlobs(ctx, func(ctx context.Context, blobs jetstream.ObjectStore) (err error) {
		all, err = blobs.List(ctx)
		return err
	})
	if errors.Is(err, jetstream.ErrNoObjectsFound) {
		return nil, nil
	}
	return all, err
}

func (c *Client) inBlobs(ctx context.Context, request func(context.Context, jetstream.ObjectStore) error) error {
	return store.Retry(ctx, func(attempt context.Context) error {
		err := c.blobs.Do(attempt, func(blobs jetstream.ObjectStore) error {
			transfer, cancel := context.WithTimeout(ctx, blobTimeout)
			defer cancel()
			return request(transfer, blobs)
		})
		if errors.Is(err, jetstream.ErrBucketNotFound) { // a dispatcher is about to make it
			return fmt.Errorf("%w: %w", nats.ErrNoResponders, err)
		}
		return err
	})
}
