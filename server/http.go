package server

import (
	"context"
	"log/slog"
	"net"
	"net/http"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/tool"
)

// ServeHTTP serves Streamable HTTP at whatever path it is given. It needs the
// methods POST, GET and DELETE, so register it without one.
//
// The values of the request's context reach the tool. The call is cancelled if
// the client hangs up, except that a client with a session must ask for that,
// unless the tool is read-only. Sessions and unanswered questions are held in
// this process, so several replicas need sticky routing.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	who, ok := s.admit(w, r)
	if !ok {
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.life, cancel)()
	if isStream(r) {
		if !canFlush(w) {
			s.warnOnce.Do(func() {
				slog.Warn("MCP clients get no notifications, as a middleware's http.ResponseWriter cannot flush: give it an Unwrap method")
			})
			w.Header().Set("Allow", http.MethodPost)
			http.Error(w, "this server cannot stream", http.StatusMethodNotAllowed)
			return
		}
		defer context.AfterFunc(s.shutdownOf(r), cancel)()
	}
	caller := callerOf(who)
	r, release := s.budget.Meter(r.WithContext(ctx), caller)
	defer release()
	s.door.ServeHTTP(w, r, publish.Merged, caller)
}

// admit returns who sent a request, or answers it and reports false.
func (s *Server) admit(w http.ResponseWriter, r *http.Request) (who tool.Caller, ok bool) {
	if s.life.Err() != nil {
		http.Error(w, context.Cause(s.life).Error(), http.StatusServiceUnavailable)
		return who, false
	}
	sites := s.sites
	if local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr); ok {
		sites.Loopback = local.IP.IsLoopback()
	}
	// A page that has rebound its own name has no cookie or token for this
	// server. On loopback, though, merely connecting often counts as signing in.
	strict := sites.Loopback || s.listsHosts
	if (strict && !sites.AdmitHost(w, r)) || !sites.AdmitOrigin(w, r) {
		return who, false
	}
	if who, ok = s.signIn(w, r); !ok {
		return who, false
	}
	return who, strict || who.User != "" || sites.AdmitHost(w, r)
}

func (s *Server) signIn(w http.ResponseWriter, r *http.Request) (tool.Caller, bool) {
	if s.caller == nil {
		return tool.CallerFrom(r.Context()), true
	}
	who, err := s.caller(r)
	if err != nil {
		if w.Header().Get("WWW-Authenticate") == "" {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, "sign in first: the request's credentials are missing or were refused", http.StatusUnauthorized)
	}
	return who, err == nil
}

// isStream reports whether a request stays open for notifications, with no end of its own.
func isStream(r *http.Request) bool {
	return (r.Method == http.MethodGet && r.Header.Get(mcp.HeaderSession) != "") || r.Header.Get(mcp.HeaderMethod) == mcp.Listen
}

// canFlush looks as [http.ResponseController] does, without sending the header.
func canFlush(w http.ResponseWriter) bool {
	switch w := w.(type) {
	case http.Flusher, interface{ FlushError() error }:
		return true
	case interface{ Unwrap() http.ResponseWriter }:
		return canFlush(w.Unwrap())
	}
	return false
}

// shutdownOf returns a context that ends when the request's HTTP server begins
// to shut down. That would otherwise wait for ever for an open stream.
func (s *Server) shutdownOf(r *http.Request) context.Context {
	web, ok := r.Context().Value(http.ServerContextKey).(*http.Server)
	if !ok {
		return s.life
	}
	fresh, cancel := context.WithCancel(s.life)
	shutdown, known := s.shutdowns.LoadOrStore(web, fresh)
	if known {
		cancel()
	} else {
		web.RegisterOnShutdown(cancel)
	}
	return shutdown.(context.Context)
}
