package sso

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/oauth"
)

const (
	maxDocument     = 16 << 10
	documentTimeout = 5 * time.Second
	maxFetches      = 32
	maxCached       = 256
	// A document is cached for as long as its server allows, up to maxCacheAge.
	usualCacheAge, maxCacheAge = 5 * time.Minute, time.Hour
)

// documents fetches the metadata of clients whose id is a URL. Anyone can name
// one, so it reaches only public addresses, and follows no redirect or proxy.
type documents struct {
	resolve   func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial      func(ctx context.Context, network, address string) (net.Conn, error)
	transport *http.Transport
	fetching  chan struct{}

	mu    sync.Mutex
	cache map[string]cachedDocument
}

type cachedDocument struct {
	registration
	until time.Time
}

func newDocuments() *documents {
	d := &documents{resolve: net.DefaultResolver.LookupNetIP, dial: new(net.Dialer).DialContext, fetching: make(chan struct{}, maxFetches)}
	d.transport = &http.Transport{DialContext: d.dialPublic, DisableKeepAlives: true, TLSHandshakeTimeout: documentTimeout, MaxResponseHeaderBytes: maxDocument}
	return d
}

var errInternal = errors.New("its host is not on the public internet")

// dialPublic dials the very address that it has checked, so a name cannot change in between.
func (d *documents) dialPublic(ctx context.Context, network, address string) (conn net.Conn, err error) {
	ctx, cancel := context.WithTimeout(ctx, documentTimeout) // the transport lets a dial outlive its request
	defer cancel()
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	addresses, err := d.resolve(ctx, "ip", host)
	// One answer for both, or anyone could learn which internal names exist.
	if err != nil || len(addresses) == 0 || slices.ContainsFunc(addresses, oauth.IsInternal) {
		return nil, errInternal
	}
	for _, a := range addresses {
		if conn, err = d.dial(ctx, network, net.JoinHostPort(a.Unmap().String(), port)); err == nil {
			break
		}
	}
	return conn, err
}

func isDocumentID(id string) bool { return strings.Contains(id, "://") }

func (d *documents) get(ctx context.Context, id string) (registration, error) {
	u, err := parseRedirect(id)
	if err != nil || u.Scheme != "https" || len(u.Path) < 2 || path.Clean(u.Path) != strings.TrimSuffix(u.Path, "/") {
		return registration{}, errors.New("it must be an https URL with a plain path, and no user name or fragment")
	}
	d.mu.Lock()
	cached := d.cache[id]
	d.mu.Unlock()
	if time.Now().Before(cached.until) {
		return cached.registration, nil
	}
	ctx, cancel := context.WithTimeout(ctx, documentTimeout)
	defer cancel()
	select {
	case d.fetching <- struct{}{}:
		defer func() { <-d.fetching }()
	case <-ctx.Done():
		return registration{}, errors.New("the gateway is fetching too many others")
	}
	if cached, err = d.fetch(ctx, u, id); err != nil {
		return registration{}, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.cache == nil || len(d.cache) >= maxCached {
		d.cache = map[string]cachedDocument{}
	}
	d.cache[id] = cached
	return cached.registration, nil
}

func (d *documents) fetch(ctx context.Context, u *url.URL, id string) (c cachedDocument, err error) {
	req := &http.Request{Method: http.MethodGet, URL: u, Header: http.Header{"Accept": {"application/json"}}}
	resp, err := d.transport.RoundTrip(req.WithContext(ctx))
	if err != nil {
		return c, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return c, fmt.Errorf("its server answered with status %d", resp.StatusCode)
	}
	var m struct {
		clientMetadata
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	switch err := json.NewDecoder(io.LimitReader(resp.Body, maxDocument)).Decode(&m); {
	case err != nil:
		return c, fmt.Errorf("it is not a JSON object of client metadata, of at most %d bytes", maxDocument)
	case m.ID != id:
		return c, errors.New("the client_id in it is not its own URL")
	case m.Name == "" || len(m.Redirects) == 0:
		return c, errors.New("it lacks a client_name or redirect_uris")
	case m.AuthMethod != "" && m.AuthMethod != "none" && !slices.Contains(m.AuthMethods, "none"):
		return c, errors.New("its token_endpoint_auth_method is not none, the only one that the gateway takes from a document")
	}
	return cachedDocument{registration{Client{ID: id, Name: plainName(m.Name)}, m.Redirects}, time.Now().Add(cacheAge(resp.Header))}, nil
}

func cacheAge(header http.Header) time.Duration {
	age := usualCacheAge
	for directive := range strings.SplitSeq(strings.ToLower(header.Get("Cache-Control")), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache":
			return 0
		case "max-age":
			seconds, _ := strconv.ParseInt(value, 10, 32)
			age = time.Duration(seconds) * time.Second
		}
	}
	return min(age, maxCacheAge)
}
