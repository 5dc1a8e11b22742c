package sandbox

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/hostrule"
)

// A recorded connection plays a request, and drops the answer.
type recorded struct {
	net.Conn

	request io.Reader
}

func (r recorded) Read(p []byte) (int, error)    { return r.request.Read(p) }
func (recorded) Write(p []byte) (int, error)     { return len(p), nil }
func (recorded) Close() error                    { return nil }
func (recorded) SetReadDeadline(time.Time) error { return nil }

// decide gives a request to a proxy that has no network.
func decide(t *testing.T, request string) (dialled, stderr string) {
	t.Helper()
	hosts, err := hostrule.Parse([]string{"api.example:443", "*.cdn.example:80"})
	must(t, err)
	var log strings.Builder
	p := newProxy(hosts, &log)
	p.resolve = func(_ context.Context, _, name string) ([]netip.Addr, error) {
		if name != "api.example" && !strings.HasSuffix(name, ".cdn.example") {
			t.Errorf("looked up %q", name)
		}
		return []netip.Addr{netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("203.0.113.1")}, nil
	}
	p.dial = func(_ context.Context, _, address string) (net.Conn, error) {
		dialled += address
		return nil, errors.New("no network")
	}
	p.handle(t.Context(), recorded{request: strings.NewReader(request)})
	return dialled, log.String()
}

func requests() map[string]string {
	return map[string]string{
		"CONNECT api.example:443 HTTP/1.1\r\n\r\n":                                               "203.0.113.1:443",
		"GET http://a.cdn.example/ HTTP/1.1\r\nHost: other.example\r\n\r\n":                      "203.0.113.1:80",
		"GET http://other.example/ HTTP/1.1\r\nHost: a.cdn.example\r\n\r\n":                      "",
		"GET http://a.cdn.example@other.example/ HTTP/1.1\r\n\r\n":                               "",
		"GET / HTTP/1.1\r\nHost: a.cdn.example\r\n\r\n":                                          "",
		"GET https://api.example:443/ HTTP/1.1\r\n\r\n":                                          "",
		"CONNECT api.example:22 HTTP/1.1\r\n\r\n":                                                "",
		"CONNECT 203.0.113.1:443 HTTP/1.1\r\n\r\n":                                               "",
		"CONNECT %e2%80%ae.cdn.example:80 HTTP/1.1\r\n\r\n":                                      "",
		"CONNECT api.example:443 HTTP/1.1\r\nA: " + strings.Repeat("a", mostHeader) + "\r\n\r\n": "",
	}
}

func TestProxyDialsOnlyWhatIsListed(t *testing.T) {
	for request, want := range requests() {
		if got, _ := decide(t, request); got != want {
			t.Errorf("%.80q: dialled %q, want %q", request, got, want)
		}
	}
}

func FuzzProxy(f *testing.F) {
	for request := range requests() {
		f.Add(request)
	}
	f.Fuzz(func(t *testing.T, request string) {
		dialled, stderr := decide(t, request)
		if dialled != "" && dialled != "203.0.113.1:443" && dialled != "203.0.113.1:80" {
			t.Errorf("dialled %s", dialled)
		}
		if strings.ContainsFunc(strings.TrimSuffix(stderr, "\n"), func(r rune) bool { return r < ' ' || r > '~' }) {
			t.Errorf("wrote %q", stderr)
		}
	})
}
