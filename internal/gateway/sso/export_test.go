package sso

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
)

// FetchDocumentsFrom makes a test's server stand in for every public host.
func (s *Server) FetchDocumentsFrom(server *httptest.Server) { s.documents.fetchFrom(server) }

func (d *documents) fetchFrom(server *httptest.Server) {
	d.resolve, d.transport.TLSClientConfig = resolvingTo("203.0.113.7"), server.Client().Transport.(*http.Transport).TLSClientConfig
	d.dial = func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("tcp", server.Listener.Addr().String())
	}
}
