// Package front has what an HTTP request meets before its door: the check of
// where it comes from, and the budget for its body.
package front

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// Sites says under which names, and from which web pages, a server may be
// reached. A hostile page could otherwise reach it through its visitor's
// browser, if need be by pointing its own name at this machine.
type Sites struct {
	// Loopback refuses every IP address but this machine's own.
	Loopback bool
	// HostAdvice and OriginAdvice end a refusal, and say what to configure.
	HostAdvice, OriginAdvice string

	names, origins []string
}

// Allow adds host names, with or without a port, and origins.
func (s *Sites) Allow(hosts, origins []string) {
	for _, host := range hosts {
		s.names = append(s.names, hostname(host))
	}
	for _, origin := range origins {
		s.origins = append(s.origins, strings.ToLower(strings.TrimSuffix(origin, "/")))
	}
}

func hostname(host string) string { return strings.ToLower((&url.URL{Host: host}).Hostname()) }

// AdmitHost reports whether a request names a known host, and answers it if not.
func (s *Sites) AdmitHost(w http.ResponseWriter, r *http.Request) bool {
	known := s.knows(hostname(r.Host))
	if !known {
		http.Error(w, fmt.Sprintf("this server does not answer to the name %.100q: %s", r.Host, s.HostAdvice), http.StatusForbidden)
	}
	return known
}

// AdmitOrigin reports whether to go on with a request. It answers one from a
// foreign page, and a trusted page's CORS preflight.
func (s *Sites) AdmitOrigin(w http.ResponseWriter, r *http.Request) bool {
	origin := strings.ToLower(r.Header.Get("Origin"))
	if _, host, _ := strings.Cut(origin, "://"); origin == "" || strings.EqualFold(host, r.Host) {
		return true
	}
	if !slices.Contains(s.origins, origin) {
		http.Error(w, fmt.Sprintf("requests from pages at %.100q are refused: %s", origin, s.OriginAdvice), http.StatusForbidden)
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

func (s *Sites) knows(name string) bool {
	if name == "localhost" || slices.Contains(s.names, name) {
		return true
	}
	address, err := netip.ParseAddr(name)
	return err == nil && (address.IsLoopback() || !s.Loopback)
}
