package gateway

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/inventory"
)

// sites says under which names, and from which web pages, the gateway may be
// reached. A hostile page could otherwise reach it through its visitor's
// browser, if need be by pointing its own name at this machine.
type sites struct {
	loopback bool
	names    []string
	origins  []string
}

func newSites(settings inventory.Gateway, loopback bool) sites {
	s := sites{loopback: loopback, names: []string{"localhost", hostname(settings.Listen)}}
	for _, host := range settings.Hosts {
		s.names = append(s.names, hostname(host))
	}
	for _, origin := range settings.Origins {
		s.origins = append(s.origins, strings.ToLower(strings.TrimSuffix(origin, "/")))
	}
	if public, err := url.Parse(strings.ToLower(settings.PublicURL)); err == nil && public.Host != "" {
		s.names = append(s.names, public.Hostname())
		s.origins = append(s.origins, public.Scheme+"://"+public.Host)
	}
	return s
}

func hostname(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }

// admit reports whether to go on with a request, and answers it if not.
func (s sites) admit(w http.ResponseWriter, r *http.Request) bool {
	if !s.knows(hostname(r.Host)) {
		http.Error(w, fmt.Sprintf("the gateway does not answer to the name %.100q: set gateway.public_url to the URL that clients use, or add the name to gateway.hosts", r.Host), http.StatusForbidden)
		return false
	}
	origin := strings.ToLower(r.Header.Get("Origin"))
	if _, host, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(host, r.Host) {
		return true
	}
	if !slices.Contains(s.origins, origin) {
		http.Error(w, fmt.Sprintf("requests from pages at %.100q are refused: add it to gateway.origins if you trust it", origin), http.StatusForbidden)
		return false
	}
	header := w.Header()
	header.Set("Access-Control-Allow-Origin", origin)
	header.Set("Access-Control-Expose-Headers", "Mcp-Session-Id, WWW-Authenticate")
	header.Add("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return true
	}
	header.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	header.Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.WriteHeader(http.StatusNoContent)
	return false
}

func (s sites) knows(name string) bool {
	if slices.Contains(s.names, name) {
		return true
	}
	address, err := netip.ParseAddr(name)
	return err == nil && (address.IsLoopback() || !s.loopback)
}
