package credential

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/toolfab/toolfab/internal/base/oauth"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A zone is how far inside our network a host is. A server may lead a sign-in no
// further inside than it is itself, or it could use us to reach what it cannot.
type zone int

const (
	public zone = iota
	private
	loopback
	// linkLocal has the metadata services of clouds, and never an OAuth server.
	linkLocal
)

func (z zone) String() string { return [...]string{"public", "private", "loopback", "link-local"}[z] }

func zoneOfIP(a netip.Addr) zone {
	switch a = a.Unmap(); {
	case a.IsLinkLocalUnicast():
		return linkLocal
	case a.IsLoopback() || a.IsUnspecified():
		return loopback
	case oauth.IsInternal(a):
		return private
	}
	return public
}

// A reach judges the addresses that servers name. Its zero value asks the system's resolver.
//
// A name may resolve differently when it is dialled. That gains its owner little:
// other origins are reached over HTTPS, and an internal host has no certificate for the name.
type reach struct {
	lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
}

// zones returns the outermost and the innermost zone of a host. A name that does
// not resolve counts as public, since only a proxy can reach it.
func (r reach) zones(ctx context.Context, host string) (outer, inner zone) {
	if ip, err := netip.ParseAddr(host); err == nil {
		return zoneOfIP(ip), zoneOfIP(ip)
	}
	if host = strings.ToLower(host); inventory.IsLoopback(host) || strings.HasSuffix(host, ".localhost") {
		return loopback, loopback
	}
	lookup := r.lookup
	if lookup == nil {
		lookup = net.DefaultResolver.LookupNetIP
	}
	addresses, err := lookup(ctx, "ip", host)
	if err != nil || len(addresses) == 0 {
		return public, public
	}
	outer = private // anyone can make a name resolve to loopback
	for _, a := range addresses {
		outer, inner = min(outer, zoneOfIP(a)), max(inner, zoneOfIP(a))
	}
	return outer, inner
}

// check refuses an address that a document at from has named, if it is further
// inside than both from and the zone that is always allowed.
func (r reach) check(ctx context.Context, from, address string, allowed zone) error {
	if address == "" || originOf(address) == originOf(from) {
		return nil
	}
	source, err := url.Parse(from)
	if err != nil {
		return err
	}
	u, err := url.Parse(address)
	if err != nil || u.Scheme != "https" && (u.Scheme != "http" || !inventory.IsLoopback(u.Hostname())) {
		return fmt.Errorf("the OAuth server's address %.200q must start with https://", address)
	}
	if strings.EqualFold(u.Hostname(), source.Hostname()) {
		return nil
	}
	_, target := r.zones(ctx, u.Hostname())
	if target <= allowed {
		return nil
	}
	if own, _ := r.zones(ctx, source.Hostname()); target > own || target == linkLocal {
		return fmt.Errorf("%s names the %s address %.200q for signing in, and is not on such a network itself", source.Host, target, address)
	}
	return nil
}

// checkIssuer judges the issuer that a server names. A lenient user trusts the
// server to name any, and optIn says how to be one.
func (r reach) checkIssuer(ctx context.Context, server resource, allowed zone, lenient bool, optIn string) error {
	issuer := server.Issuers[0]
	if strings.ContainsAny(issuer, "?#") { // the well-known path would end up in its query
		return fmt.Errorf("the server names the issuer %.200q, which must have no query or fragment", issuer)
	}
	if err := r.check(ctx, server.Name, issuer, loopback); err != nil || lenient {
		return err
	}
	if err := r.check(ctx, server.Name, issuer, allowed); err != nil {
		return fmt.Errorf("%w: if you trust that, %s", err, optIn)
	}
	return nil
}

// mayFetch reports whether metadata may be read where a header or a redirect
// points. That can be any path, so no other origin on this machine will do.
func (r reach) mayFetch(ctx context.Context, from, address string) bool {
	if originOf(address) == originOf(from) {
		return true
	}
	source, err := url.Parse(from)
	u, errTo := url.Parse(address)
	if err != nil || errTo != nil || u.Scheme != "https" {
		return false
	}
	_, target := r.zones(ctx, u.Hostname())
	if target != private {
		return target == public
	}
	own, _ := r.zones(ctx, source.Hostname())
	return own == private
}

// guarded returns a client that follows only the redirects that [reach.mayFetch] allows.
func (r reach) guarded(client *http.Client) *http.Client {
	const maxRedirects = 5
	c := *client
	c.CheckRedirect = func(req *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects || !r.mayFetch(req.Context(), via[len(via)-1].URL.String(), req.URL.String()) {
			return http.ErrUseLastResponse
		}
		return nil
	}
	return &c
}
