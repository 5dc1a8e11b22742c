package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/hostrule"
)

// A silent connection keeps what it is sent, and answers nothing.
type silent struct {
	net.Conn

	got *bytes.Buffer
}

func (silent) Read([]byte) (int, error)      { return 0, io.EOF }
func (s silent) Write(p []byte) (int, error) { return s.got.Write(p) }
func (silent) Close() error                  { return nil }

// FuzzProxyForwards checks what a listed host is sent: after CONNECT the rest
// unchanged, and otherwise one request, which names no other host.
func FuzzProxyForwards(f *testing.F) {
	const next = "GET http://other.example/ HTTP/1.1\r\nHost: other.example\r\n\r\n"
	f.Add("CONNECT api.example:443 HTTP/1.1\r\n\r\n\x16\x03hello")
	f.Add("GET http://API.example./a%2Fb?c HTTP/1.1\r\nHost: other.example\r\nProxy-Authorization: x\r\n\r\n" + next)
	f.Add("POST http://api.example/ HTTP/1.1\r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\nhi" + next)
	f.Add("POST http://api.example/ HTTP/1.1\r\nTransfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n2\r\nhi\r\n0\r\n\r\n" + next)
	hosts, err := hostrule.Parse([]string{"api.example"})
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, request string) {
		var got bytes.Buffer
		p := newProxy(hosts, io.Discard)
		p.resolve = func(context.Context, string, string) ([]netip.Addr, error) {
			return []netip.Addr{netip.MustParseAddr("203.0.113.1")}, nil
		}
		p.dial = func(context.Context, string, string) (net.Conn, error) { return silent{got: &got}, nil }
		p.handle(t.Context(), recorded{request: strings.NewReader(request)})
		sent := got.String()
		if sent == "" {
			return
		}
		if strings.HasPrefix(request, "CONNECT ") {
			if head, ok := strings.CutSuffix(request, sent); !ok || !strings.HasSuffix(strings.ReplaceAll(head, "\r", ""), "\n\n") {
				t.Errorf("the tunnel carried %q", sent)
			}
			return
		}
		in := bufio.NewReader(&got)
		req, err := http.ReadRequest(in)
		if err != nil {
			t.Fatalf("it sent %q: %v", sent, err)
		}
		if target, _ := hostrule.ParseTarget(req.Host); target.Name != "api.example" || !req.Close || req.Header.Get("Proxy-Authorization") != "" {
			t.Errorf("it sent %q", sent)
		}
		if _, err := io.Copy(io.Discard, req.Body); err == nil && in.Buffered()+got.Len() > 0 {
			t.Errorf("it sent more than one request: %q", sent)
		}
	})
}
