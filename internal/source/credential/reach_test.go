package credential

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
)

// madeUp resolves names without a network. The tests that use it connect to nothing.
var madeUp = reach{lookup: func(_ context.Context, _, host string) (all []netip.Addr, _ error) {
	for address := range strings.FieldsSeq(map[string]string{
		"saas": "203.0.113.1", "idp": "203.0.113.2", "corp": "10.0.0.1", "sso": "fd00::2",
		"mixed": "203.0.113.1 10.0.0.1", "self": "127.0.0.1", "cloud": "169.254.0.1",
	}[host]) {
		all = append(all, netip.MustParseAddr(address))
	}
	if all == nil {
		return nil, errors.New("no such host")
	}
	return all, nil
}}

func TestAServerLeadsNoFurtherInsideThanItIs(t *testing.T) {
	for _, c := range []struct{ from, to, want string }{ // where to may be: a redirect, an endpoint, and an issuer for each use
		{"https://saas", "https://idp", "redirect endpoint gateway login lenient"},
		{"https://saas", "https://behind-a-proxy", "redirect endpoint gateway login lenient"},
		{"https://saas", "http://idp", ""},
		{"https://saas", "https://sso", "login lenient"},
		{"https://saas", "https://mixed", "login lenient"},
		{"https://saas", "https://[::ffff:10.0.0.1]", "login lenient"},
		{"https://mixed", "https://sso", "login lenient"},
		{"https://saas", "https://self", "lenient"},
		{"https://saas", "https://0.0.0.0", "lenient"},
		{"https://saas", "http://localhost:1", "lenient"},
		{"https://self", "http://127.0.0.1:1", "lenient"},
		{"https://saas", "https://cloud", ""},
		{"https://corp", "https://sso", "redirect endpoint gateway login lenient"},
		{"http://corp", "http://corp", "redirect endpoint gateway login lenient"},
		{"https://corp", "https://localhost", "lenient"},
		{"http://localhost:1", "http://127.0.0.1:2", "endpoint gateway login lenient"},
		{"http://localhost:1", "https://localhost:2", "endpoint gateway login lenient"},
		{"http://localhost:1", "https://sso", "endpoint gateway login lenient"},
		{"http://localhost:1", "https://cloud", ""},
		{"https://saas", "https://sso/admin?x=", ""},
	} {
		ctx, server := t.Context(), resource{Name: c.from, Issuers: []string{c.to}}
		var got []string
		for i, allowed := range []bool{
			madeUp.mayFetch(ctx, c.from, c.to),
			madeUp.check(ctx, c.from, c.to, public) == nil,
			madeUp.checkIssuer(ctx, server, public, false, "") == nil,
			madeUp.checkIssuer(ctx, server, private, false, "") == nil,
			madeUp.checkIssuer(ctx, server, public, true, "") == nil,
		} {
			if allowed {
				got = append(got, []string{"redirect", "endpoint", "gateway", "login", "lenient"}[i])
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s to %s: got %q, want %q", c.from, c.to, got, c.want)
		}
	}
}

func TestMetadataIsNotReadFromAnotherOriginOnThisMachine(t *testing.T) {
	other := httptest.NewUnstartedServer(http.NotFoundHandler())
	other.Config.ConnState = func(net.Conn, http.ConnState) { t.Error("the other origin was dialled") }
	other.StartTLS()
	defer other.Close()
	server := httptest.NewServer(http.RedirectHandler(other.URL+"/admin", http.StatusFound))
	defer server.Close()
	refusal := &SignInError{Challenge: []string{`Bearer resource_metadata="` + other.URL + `/admin"`}}
	if r, err := describe(t.Context(), newClient(), server.URL+"/mcp", refusal); err != nil || r.foundAt != "" {
		t.Errorf("got %+v, %v", r, err)
	}
	if _, err := findMetadata(t.Context(), newClient(), server.URL); !strings.Contains(fmt.Sprint(err), "is not followed") {
		t.Errorf("got %v", err)
	}
}

func TestIssuersAndEndpointsAreCheckedBeforeUse(t *testing.T) {
	for want, documents := range map[string]map[string]string{
		"no query": {resourceAt: `{"resource": "URL/mcp", "authorization_servers": ["URL/admin?x="]}`},
		"https://": {oauthAt: metadataWith(withPKCE + `, "revocation_endpoint": "file:///a"`)},
	} {
		s := newSite(t, documents)
		s.signIn(LoginOptions{Lenient: true}, want)
		s.connect(true, want)
	}
}
