// Package results stores the results that are too large to deliver, and is the
// read_result tool, which reads them in parts.
package results

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	bucketName = "toolfab_results"
	// transferTime is for moving a result of the largest size.
	transferTime = 30 * time.Second
)

var errUnknown = errors.New("unknown handle: it may have expired, or made room for newer results. Call the tool again")

// A Store is one gateway's access to the kept results. It is safe for concurrent use.
type Store struct {
	broker   *broker.Broker
	settings func() inventory.Results

	bucket  *store.Handle[*bucket]
	writing sync.Mutex // keeps two results from counting on the same room
}

// A bucket is the object store, as opened with some settings.
type bucket struct {
	jetstream.ObjectStore
	settings inventory.Results
}

// New makes a store, which asks nothing of the broker until it is used.
func New(b *broker.Broker, settings func() inventory.Results) *Store {
	s := &Store{broker: b, settings: settings}
	s.bucket = store.NewHandle(s.open)
	return s
}

func (s *Store) open(ctx context.Context) (b *bucket, err error) {
	b = &bucket{settings: s.settings()}
	// Room is made before each write. The broker's own bound is for gateways
	// that write at the same moment.
	b.ObjectStore, err = s.broker.ObjectStore(ctx, jetstream.ObjectStoreConfig{
		Bucket: bucketName, TTL: max(b.settings.Expire, time.Second), MaxBytes: int64(b.settings.MaxSize),
	})
	return b, err
}

// do makes a request of the bucket, once that has the current settings.
func (s *Store) do(ctx context.Context, request func(context.Context, *bucket) error) error {
	ctx, cancel := context.WithTimeout(ctx, transferTime)
	defer cancel()
	b, err := s.bucket.Open(ctx)
	if err == nil && b.settings != s.settings() {
		_, err = s.bucket.Reopen(ctx)
	}
	if err != nil {
		return err
	}
	return s.bucket.Do(ctx, func(b *bucket) error { return request(ctx, b) })
}

// put stores a result, unless it is there already. It returns when that expires.
func (s *Store) put(ctx context.Context, handle string, l label, result []byte) (expires time.Time, err error) {
	chunk := store.ObjectChunk(s.broker.Conn())
	meta := jetstream.ObjectMeta{Name: handle, Description: string(rawjson.Marshal(l)), Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunk}}
	err = s.do(ctx, func(ctx context.Context, b *bucket) error {
		s.writing.Lock()
		defer s.writing.Unlock()
		if stored, err := labelOf(ctx, b, handle); err == nil {
			l = stored
			return nil
		}
		// The broker frames each chunk, and deleting takes room for one more label.
		const framing, labels = 128, 2048
		err := makeRoom(ctx, b, len(result)+len(result)/int(chunk)*framing+labels+2*len(meta.Description))
		if err == nil {
			_, err = b.Put(ctx, meta, bytes.NewReader(result))
		}
		return err
	})
	return l.Expires, err
}

// makeRoom drops the oldest results if a new one would not fit.
func makeRoom(ctx context.Context, bucket jetstream.ObjectStore, need int) error {
	status, err := bucket.Status(ctx)
	if err != nil {
		return err
	}
	// A NATS account may grant less than the settings ask.
	most := int(status.(*jetstream.ObjectBucketStatus).StreamInfo().Config.MaxBytes)
	if need > most {
		return fmt.Errorf("it is larger than the %d bytes that all kept results may take (gateway.results.max_size)", most)
	} else if int(status.Size())+need <= most {
		return nil
	}
	objects, err := bucket.List(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(objects, func(a, b *jetstream.ObjectInfo) int { return a.ModTime.Compare(b.ModTime) })
	// Freeing a little more spares the next results this listing.
	over := int(status.Size()) + need - most + most/16
	for ; over > 0 && len(objects) > 0; objects = objects[1:] {
		if err := bucket.Delete(ctx, objects[0].Name); err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
			return err
		}
		over -= int(objects[0].Size)
	}
	return nil
}

// get returns a result if mayRead accepts its label, and else [errUnknown].
func (s *Store) get(ctx context.Context, handle string, mayRead func(label) bool) (*service.Reply, label, error) {
	if !isHandle(handle) {
		return nil, label{}, errUnknown
	}
	var l label
	var data []byte
	err := s.do(ctx, func(ctx context.Context, b *bucket) (err error) {
		if l, err = labelOf(ctx, b, handle); err != nil {
			return err
		} else if !mayRead(l) {
			return errUnknown
		}
		data, err = b.GetBytes(ctx, handle)
		return err
	})
	if err != nil {
		return nil, l, orUnknown(err)
	}
	result, err := rawjson.Parse(data)
	return &service.Reply{Result: result}, l, err
}

func labelOf(ctx context.Context, bucket jetstream.ObjectStore, handle string) (label, error) {
	info, err := bucket.GetInfo(ctx, handle)
	if err != nil {
		return label{}, orUnknown(err)
	}
	l, err := parseLabel(info.Description)
	if err == nil && time.Now().After(l.Expires) {
		err = errUnknown
	}
	return l, err
}

func orUnknown(err error) error {
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return errUnknown
	}
	return err
}
