package sso

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"
)

func resolvingTo(addresses string) func(context.Context, string, string) ([]netip.Addr, error) {
	return func(context.Context, string, string) (all []netip.Addr, _ error) {
		for address := range strings.FieldsSeq(addresses) {
			all = append(all, netip.MustParseAddr(address))
		}
		return all, nil
	}
}

func TestDocumentsAreFetchedOnlyFromPublicAddresses(t *testing.T) {
	for addresses, want := range map[string]string{
		"203.0.113.7": "203.0.113.7:443", "2001:db8::7": "[2001:db8::7]:443", "203.0.113.7 10.0.0.1": "",
		"127.0.0.1": "", "::1": "", "10.1.2.3": "", "172.16.0.1": "", "192.168.1.1": "", "169.254.169.254": "", "100.100.100.200": "",
		"0.0.0.0": "", "::ffff:127.0.0.1": "", "fd00::1": "", "fe80::1%eth0": "", "64:ff9b::a00:1": "", "2002:a00:1::": "", "224.0.0.1": "",
	} {
		d, dialed := newDocuments(), ""
		d.resolve = resolvingTo(addresses)
		d.dial = func(_ context.Context, _, address string) (net.Conn, error) {
			dialed = address
			return nil, errors.New("only recorded")
		}
		if _, err := d.get(t.Context(), "https://app.example/client.json"); dialed != want || errors.Is(err, errInternal) != (want == "") {
			t.Errorf("%s: dialed %q, and got %v", addresses, dialed, err)
		}
	}
}

func TestDocuments(t *testing.T) {
	var fetches atomic.Int32
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fetches.Add(1)
		id, more := "https://example.com"+r.URL.Path, ""
		switch r.URL.Path {
		case "/moved":
			http.Redirect(w, r, "/good", http.StatusFound)
		case "/other":
			id += "x"
		case "/long":
			more = fmt.Sprintf(`,"x":"%*s"`, maxDocument, "")
		case "/secret":
			more = `,"token_endpoint_auth_method":"client_secret_post"`
		case "/uncached":
			w.Header().Set("Cache-Control", "private, no-store")
		}
		fmt.Fprintf(w, `{"client_id":%q,"client_name":"Ed\u202eitor","redirect_uris":["http://127.0.0.1/back"]%s}`, id, more)
	}))
	defer server.Close()
	d := newDocuments()
	d.fetchFrom(server)
	for _, c := range []struct {
		path, want string
		fetches    int32
	}{
		{"/good", "Ed itor", 1}, {"/good", "Ed itor", 0}, {"/uncached", "Ed itor", 1}, {"/uncached", "Ed itor", 1},
		{"/moved", "status 302", 1}, {"/other", "not its own URL", 1}, {"/long", "at most", 1}, {"/secret", "is not none", 1},
		{"", "plain path", 0}, {"/a/../good", "plain path", 0}, {"/good#x", "plain path", 0},
	} {
		client, err := d.get(t.Context(), "https://example.com"+c.path)
		if got, n := fmt.Sprint(client.Name, err), fetches.Swap(0); !strings.Contains(got, c.want) || n != c.fetches {
			t.Errorf("%s gave %s after %d fetches", c.path, got, n)
		}
	}
}

func TestStoredFormats(t *testing.T) {
	var l Login
	var c storedClient
	login, _ := os.ReadFile("testdata/login-v1.json")
	client, _ := os.ReadFile("testdata/client-v1.json")
	if err := errors.Join(json.Unmarshal(login, &l), json.Unmarshal(client, &c)); err != nil {
		t.Fatal(err)
	}
	if l.Version != version || l.User != "ann" || l.Generation != 2 || l.Route != "/mcp" || l.Client != c.Client || c.Version != version || !c.allows("http://127.0.0.1:9/back") {
		t.Errorf("got %+v and %+v", l, c)
	}
}
