// Package results stores the results that are too large to deliver, and is the
// read_result tool, which reads them in parts.
package results

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/broker"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	bucketName  = "toolfab_results"
	streamName  = "OBJ_" + bucketName
	chunkPrefix = "$O." + bucketName + ".C." // then an object's NUID: the subject of its chunks
	// transferTime is for moving a result of the largest size.
	transferTime = 30 * time.Second
)

var errUnknown = errors.New("unknown handle: it may have expired, or made room for newer results. Call the tool again")

// A Store is one gateway's access to the kept results. It is safe for concurrent use.
type Store struct {
	broker   *broker.Broker
	settings func() inventory.Results

	bucket  *store.Handle[*bucket]
	writing sync.Mutex // stops two results from counting on the same room
}

// A bucket is the object store, as opened with some settings.
type bucket struct {
	jetstream.ObjectStore
	stream   jetstream.Stream // behind the object store, which itself reads only whole objects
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
	if err != nil {
		return nil, err
	}
	return b, store.Retry(ctx, func(ctx context.Context) (err error) {
		b.stream, err = s.broker.JetStream().Stream(ctx, streamName)
		return err
	})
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
func (s *Store) put(ctx context.Context, handle string, l label, result []byte, text string) (expires time.Time, err error) {
	chunk := min(store.ObjectChunk(s.broker.Conn()), maxChunk)
	err = s.do(ctx, func(ctx context.Context, b *bucket) error {
		s.writing.Lock()
		defer s.writing.Unlock()
		if stored, err := b.find(ctx, handle); err == nil {
			l = stored.label
			return nil
		}
		var packed []byte
		l.Layout, packed = pack(result, text, int(chunk))
		err := b.write(ctx, handle, l, packed, chunk)
		if _, tooLarge := errors.AsType[tooLargeError](err); tooLarge { // slow pages are better than none
			l.Layout = nil
			err = b.write(ctx, handle, l, result, chunk)
		}
		return err
	})
	return l.Expires, err
}

func (b *bucket) write(ctx context.Context, handle string, l label, data []byte, chunk uint32) error {
	meta := jetstream.ObjectMeta{Name: handle, Description: string(rawjson.Marshal(l)), Opts: &jetstream.ObjectMetaOptions{ChunkSize: chunk}}
	// The broker frames each chunk, and deleting takes room for one more label.
	const framing, labels = 128, 2048
	err := b.makeRoom(ctx, len(data)+len(data)/int(chunk)*framing+labels+2*len(meta.Description))
	if err == nil {
		_, err = b.Put(ctx, meta, bytes.NewReader(data))
	}
	return err
}

// A tooLargeError is the size of a store that an object would not fit even alone.
type tooLargeError int

func (e tooLargeError) Error() string {
	return fmt.Sprintf("it is larger than the %d bytes that all kept results may take (gateway.results.max_size)", int(e))
}

// makeRoom drops the oldest results if a new one would not fit.
func (b *bucket) makeRoom(ctx context.Context, need int) error {
	status, err := b.Status(ctx)
	if err != nil {
		return err
	}
	// A NATS account may grant less than the settings ask.
	most := int(status.(*jetstream.ObjectBucketStatus).StreamInfo().Config.MaxBytes)
	if need > most {
		return tooLargeError(most)
	} else if int(status.Size())+need <= most {
		return nil
	}
	objects, err := b.List(ctx)
	if err != nil {
		return err
	}
	slices.SortFunc(objects, func(a, b *jetstream.ObjectInfo) int { return a.ModTime.Compare(b.ModTime) })
	// Freeing a little more spares the next results this listing.
	over := int(status.Size()) + need - most + most/16
	for ; over > 0 && len(objects) > 0; objects = objects[1:] {
		if err := b.Delete(ctx, objects[0].Name); err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) {
			return err
		}
		over -= int(objects[0].Size)
	}
	return nil
}

// An object is a result in the store.
type object struct {
	label
	handle, nuid string
}

func (b *bucket) find(ctx context.Context, handle string) (object, error) {
	info, err := b.GetInfo(ctx, handle)
	if err != nil {
		return object{}, err
	}
	l, err := parseLabel(info.Description)
	if err == nil && time.Now().After(l.Expires) {
		err = errUnknown
	}
	return object{l, handle, info.NUID}, err
}

// find returns an object if mayRead accepts its label, and else [errUnknown].
func (s *Store) find(ctx context.Context, handle string, mayRead func(label) bool) (o object, err error) {
	if !isHandle(handle) {
		return o, errUnknown
	}
	err = s.do(ctx, func(ctx context.Context, b *bucket) (err error) {
		o, err = b.find(ctx, handle)
		return err
	})
	if err == nil && !mayRead(o.label) {
		return o, errUnknown
	}
	return o, orUnknown(err)
}

// result loads all of an object.
func (s *Store) result(ctx context.Context, o object) (*service.Reply, error) {
	var data []byte
	err := s.do(ctx, func(ctx context.Context, b *bucket) (err error) {
		data, err = b.GetBytes(ctx, o.handle)
		return err
	})
	if err == nil && o.Layout != nil {
		data, err = o.Layout.unpack(data)
	}
	if err != nil {
		return nil, orUnknown(err)
	}
	result, err := rawjson.Parse(data)
	return &service.Reply{Result: result}, err
}

// text returns the text of an object that has a layout, to be read from an offset on.
func (s *Store) text(ctx context.Context, o object, offset int) *text {
	size, at := o.Layout.Chunk, cursor{subject: chunkPrefix + o.nuid, sequence: 1}
	// A reader looks back to the start of the offset's character, and one more.
	start := max(min(offset, o.Layout.Text)-2*utf8.UTFMax, 0) / size * size
	return &text{size: o.Layout.Text, start: start, load: func(from, to int) (data []byte, err error) {
		err = s.do(ctx, func(ctx context.Context, b *bucket) (err error) {
			data, err = at.read(ctx, b.stream, from/size, (to-1)/size)
			return err
		})
		if err == nil && len(data) < to-from {
			return nil, errDamaged
		}
		return data, orUnknown(err)
	}}
}

func orUnknown(err error) error {
	if errors.Is(err, jetstream.ErrObjectNotFound) || errors.Is(err, jetstream.ErrMsgNotFound) {
		return errUnknown
	}
	return err
}

// version is the format of a label and its result.
const version = 2

// A label says whose a result is. It is stored as the object's description.
type label struct {
	Version int       `json:"v"`
	Owner   string    `json:"owner"`
	Service string    `json:"service"`
	Tool    string    `json:"task"`
	Limit   int       `json:"limit"`
	Expires time.Time `json:"expires"`
	// Layout is absent if the object is just the result's JSON, as in version 1.
	Layout *layout `json:"layout,omitempty"`
}

func parseLabel(text string) (l label, err error) {
	if json.Unmarshal([]byte(text), &l) != nil || l.Version < 1 || l.Version > version {
		return l, fmt.Errorf("the result is not stored in a version up to %d, which this release reads: upgrade toolfab", version)
	}
	if l.Layout != nil && l.Layout.Chunk < 1 {
		return l, errDamaged
	}
	return l, nil
}

// ownerOf names a caller. Those with no sign-in and no session are all one, and
// only the handle's secrecy separates them.
func ownerOf(c service.Caller) string {
	if c.User != "" {
		return "user:" + c.User
	}
	return "session:" + c.Session
}

const (
	handlePrefix = "res_"
	handleBytes  = 16
)

// newHandle is the same each time that one call's result is delivered, as a
// task's is at every poll.
func newHandle(callID, owner string, result []byte) string {
	h := sha256.New()
	fmt.Fprintf(h, "%q%q", callID, owner)
	h.Write(result)
	return handlePrefix + hex.EncodeToString(h.Sum(nil)[:handleBytes])
}

func isHandle(text string) bool {
	digits, ok := strings.CutPrefix(text, handlePrefix)
	return ok && len(digits) == 2*handleBytes && strings.Trim(digits, "0123456789abcdef") == ""
}
