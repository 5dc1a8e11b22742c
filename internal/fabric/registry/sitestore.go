package registry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	// sitesBucket has an object for each service of each expected worker. It is
	// made only once there is such a worker.
	sitesBucket = "toolfab_sites"
	siteVersion = 1
)

// A Provider makes stores with the copies that its broker needs.
type Provider interface {
	ObjectStore(context.Context, jetstream.ObjectStoreConfig) (jetstream.ObjectStore, error)
}

// A storedSite is the last catalog of a service that was ready on a worker.
type storedSite struct {
	Version int    `json:"v"`
	Worker  string `json:"worker"`
	Service string `json:"service"`
	// Declared means that it counts only while broker.workers has it.
	Declared bool             `json:"declared,omitempty"`
	Digest   string           `json:"digest"`
	Catalog  *service.Catalog `json:"catalog"`

	object string // the digest of its object, or "" until it is stored
}

func (id siteID) object() string { return wire.Token(id.worker) + "." + wire.Token(id.service) }

func parseSite(data []byte) (*storedSite, error) {
	s := new(storedSite)
	switch err := json.Unmarshal(data, s); {
	case s.Version > siteVersion:
		return nil, fmt.Errorf("a worker's catalog is stored in version %d, and this release reads version %d: upgrade toolfab", s.Version, siteVersion)
	case err != nil || s.Catalog == nil:
		return nil, errors.New("a worker's stored catalog is damaged")
	}
	s.Catalog.Tools = slices.DeleteFunc(s.Catalog.Tools, func(t *service.Tool) bool { return t == nil })
	return s, nil
}

// readSites reads only the objects that are not among those known.
func (r *Registry) readSites(ctx context.Context, known map[siteID]*storedSite) (map[siteID]*storedSite, error) {
	sites := map[siteID]*storedSite{}
	for id, s := range known {
		if s.object == "" {
			sites[id] = s
		}
	}
	if r.opts.Stores == nil {
		return sites, nil
	}
	var objects []*jetstream.ObjectInfo
	bucket, err := r.opts.Stores.ObjectStore(ctx, sitesBucket)
	if err == nil {
		objects, err = bucket.List(ctx)
	}
	if errors.Is(err, jetstream.ErrBucketNotFound) || errors.Is(err, jetstream.ErrNoObjectsFound) || errors.Is(err, nats.ErrNoResponders) {
		return sites, nil
	}
	for _, object := range objects {
		id := siteID{wire.Name(object.Name, 0), wire.Name(object.Name, 1)}
		if s := known[id]; s != nil && s.object == object.Digest {
			sites[id] = s
			continue
		}
		data, err := bucket.GetBytes(ctx, object.Name)
		if err != nil {
			return nil, err
		}
		if s, err := parseSite(data); err == nil {
			s.object, sites[id] = object.Digest, s
		} else if r.opts.Log != nil {
			r.opts.Log.Warn("passing over what is stored of a worker", "worker", id.worker, "error", err)
		}
	}
	return sites, err
}

// write returns the digest of the object.
func (r *Registry) write(ctx context.Context, s storedSite) (string, error) {
	data, err := wire.Verbatim(&s)
	if err != nil {
		return "", err
	}
	bucket, err := r.opts.Provider.ObjectStore(ctx, jetstream.ObjectStoreConfig{Bucket: sitesBucket})
	if err != nil {
		return "", err
	}
	meta := jetstream.ObjectMeta{Name: siteID{s.Worker, s.Service}.object(), Opts: &jetstream.ObjectMetaOptions{ChunkSize: store.ObjectChunk(r.conn)}}
	object, err := bucket.Put(ctx, meta, bytes.NewReader(data))
	if err != nil {
		return "", err
	}
	return object.Digest, r.conn.Publish(wire.ExpectedNews, nil)
}

func (r *Registry) erase(ctx context.Context, id siteID) error {
	bucket, err := r.opts.Stores.ObjectStore(ctx, sitesBucket)
	if err == nil {
		err = bucket.Delete(ctx, id.object())
	}
	if err != nil && !errors.Is(err, jetstream.ErrObjectNotFound) && !errors.Is(err, jetstream.ErrBucketNotFound) {
		return fmt.Errorf("forgetting worker %s: %w", id.worker, err)
	}
	return r.conn.Publish(wire.ExpectedNews, nil)
}
