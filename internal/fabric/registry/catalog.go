package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/service"
)

const fetchTimeout = time.Minute

// catalogs holds one copy of each catalog that was asked for, by its digest.
type catalogs struct {
	fetches singleflight.Group

	mu       sync.RWMutex
	byDigest map[string]*service.Catalog
}

func (c *catalogs) get(digest string) *service.Catalog {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.byDigest[digest]
}

func (c *catalogs) put(digest string, catalog *service.Catalog) *service.Catalog {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byDigest == nil {
		c.byDigest = map[string]*service.Catalog{}
	}
	if c.byDigest[digest] == nil {
		c.byDigest[digest] = catalog
	}
	return c.byDigest[digest]
}

// prune drops the catalogs that no worker offers any more.
func (c *catalogs) prune(roster []*Worker) {
	offered := map[string]bool{}
	for _, w := range roster {
		for _, offer := range w.Info().Services {
			offered[offer.Digest] = true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.byDigest, func(digest string, _ *service.Catalog) bool { return !offered[digest] })
}

// Cached returns the catalog with a digest, or nil if it has not been fetched.
func (r *Registry) Cached(digest string) *service.Catalog { return r.catalogs.get(digest) }

// A Digest identifies one definition of a tool. The empty Digest fits any.
type Digest string

// DigestOf is the same for a tool and for its copy that crossed the broker.
func DigestOf(t *service.Tool) Digest { return Digest(wire.Digest(rawjson.Marshal(t.Def))) }

// Offers reports whether a worker has a tool, with the given definition.
func (r *Registry) Offers(ctx context.Context, w *Worker, svc, name string, definition Digest) bool {
	t, err := r.Tool(ctx, w, svc, name)
	return err == nil && (definition == "" || DigestOf(t) == definition)
}

// Catalog returns what a worker offers of a service, fetching it if need be.
func (r *Registry) Catalog(ctx context.Context, w *Worker, name string) (*service.Catalog, error) {
	digest := w.Info().Services[name].Digest
	if catalog := r.catalogs.get(digest); catalog != nil {
		return catalog, nil
	}
	fetch := r.catalogs.fetches.DoChan(w.subject+" "+name+" "+digest, func() (any, error) { return r.fetch(w, name) })
	select {
	case fetched := <-fetch:
		return fetched.Val.(*service.Catalog), fetched.Err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func (r *Registry) fetch(w *Worker, name string) (*service.Catalog, error) {
	ctx, cancel := context.WithTimeout(r.ctx, fetchTimeout)
	defer cancel()
	reply, err := r.Call(ctx, w, &service.Request{Method: wire.GetCatalog, Service: name})
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", name, err)
	}
	encoded, catalog := reply.Result.Get("catalog"), new(service.Catalog)
	if err := json.Unmarshal(encoded, catalog); err != nil {
		return nil, fmt.Errorf("listing %s on worker %s: %w", name, w.Name, err)
	}
	catalog.Tools = slices.DeleteFunc(catalog.Tools, func(t *service.Tool) bool { return t == nil })
	// It is cached under its real digest, not the announced one, so that a worker
	// cannot replace the catalog of another.
	return r.catalogs.put(wire.Digest(encoded), catalog), nil
}
