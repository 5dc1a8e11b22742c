// Package gateway is the HTTP server in front of every door. It checks where
// each request comes from and who sent it.
package gateway

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"syscall"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/gateway/front"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// A Config is what a [Gateway] is made of.
type Config struct {
	Settings inventory.Gateway
	Limits   inventory.Limits
	// Memory and Hits may be nil.
	Memory *limit.Memory
	Hits   *limit.Hits
	// SignIn names the caller, or writes a refusal and reports false. If it is
	// nil, every caller is anonymous.
	SignIn func(http.ResponseWriter, *http.Request) (service.Caller, bool)
	// IsScrape picks the requests that may call the gateway by any name, as a
	// scraper does that visits each replica. It may be nil.
	IsScrape func(*http.Request) bool
	// Ready reports whether each local service has had its first try at starting.
	Ready func() bool
	// Health checks the parts of the process. It may be nil.
	Health func() []service.Check
	Log    *slog.Logger
}

// A Door serves a request from a caller who has signed in.
type Door func(http.ResponseWriter, *http.Request, service.Caller)

// A Gateway listens from [Listen] until Shutdown.
type Gateway struct {
	config   Config
	listener net.Listener
	sites    *front.Sites
	budget   *front.Budget
	mux      http.ServeMux
	server   http.Server
}

// inUseOnWindows is WSAEADDRINUSE, which syscall does not name.
const inUseOnWindows = syscall.Errno(10048)

// Listen binds the gateway's address. Add routes, then call Serve.
func Listen(config Config) (*Gateway, error) {
	g := &Gateway{config: config, budget: front.NewBudget(int64(config.Limits.Request), config.Memory, config.Hits)}
	g.server = http.Server{
		Handler:           g,
		ReadHeaderTimeout: 10 * time.Second,
		ReadTimeout:       time.Minute, // a body; streams and long calls have none left to read
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(config.Log.Handler(), slog.LevelDebug),
	}
	if files := config.Settings.TLS; files != nil {
		cert := &certificate{files: *files, log: config.Log}
		if err := cert.refresh(); err != nil {
			return nil, fmt.Errorf("gateway.tls: %w", err)
		}
		g.server.TLSConfig = &tls.Config{GetCertificate: cert.get, MinVersion: tls.VersionTLS12}
	}
	var err error
	address := config.Settings.Listen
	if g.listener, err = net.Listen("tcp", address); errors.Is(err, syscall.EADDRINUSE) || errors.Is(err, inUseOnWindows) {
		return nil, fmt.Errorf("%s is already in use: stop what listens there, or choose another address with --listen or gateway.listen", address)
	} else if err != nil {
		return nil, fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	g.sites = newSites(config.Settings, g.listener.Addr().(*net.TCPAddr).IP.IsLoopback())
	return g, nil
}

func newSites(settings inventory.Gateway, loopback bool) *front.Sites {
	s := &front.Sites{
		Loopback:     loopback,
		HostAdvice:   "set gateway.public_url to the URL that clients use, or add the name to gateway.hosts",
		OriginAdvice: "add it to gateway.origins if you trust it",
	}
	s.Allow(append([]string{settings.Listen}, settings.Hosts...), settings.Origins)
	if public, err := url.Parse(settings.PublicURL); err == nil && public.Host != "" {
		s.Allow([]string{public.Host}, []string{public.Scheme + "://" + public.Host})
	}
	return s
}

// URL is where this machine reaches the gateway, with no path.
func (g *Gateway) URL() string {
	address := *g.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if g.config.Settings.TLS != nil {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// Public adds a route that needs no sign-in. Patterns are [http.ServeMux]'s.
func (g *Gateway) Public(pattern string, h http.Handler) { g.mux.Handle(pattern, h) }

// Door adds a route for callers who have signed in.
func (g *Gateway) Door(pattern string, door Door) {
	g.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		caller, ok := service.Caller{}, true
		if g.config.SignIn != nil {
			caller, ok = g.config.SignIn(w, r)
		}
		if ok {
			r, release := g.budget.Meter(r, caller)
			defer release()
			door(w, r, caller)
		}
	})
}

// ServeHTTP answers probes and scrapes from anywhere, and all else from the gateway's own sites.
func (g *Gateway) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/readyz":
		g.serveReadiness(w)
	case r.URL.Path == "/healthz":
		fmt.Fprintln(w, "ok")
	case g.config.IsScrape != nil && g.config.IsScrape(r), g.sites.AdmitHost(w, r) && g.sites.AdmitOrigin(w, r):
		g.mux.ServeHTTP(w, r)
	}
}

// serveReadiness says what is wrong but not why, as anyone may ask.
func (g *Gateway) serveReadiness(w http.ResponseWriter) {
	ready, problems := g.config.Ready(), ""
	if g.config.Health != nil {
		for _, check := range g.config.Health() {
			if check.Err != nil {
				ready, problems = ready && !check.Vital, problems+"\n"+check.Problem
			}
		}
	}
	if ready {
		fmt.Fprintln(w, "ok"+problems)
	} else {
		http.Error(w, "not ready"+problems, http.StatusServiceUnavailable)
	}
}

// Serve answers requests until Shutdown.
func (g *Gateway) Serve() error {
	var err error
	if g.config.Settings.TLS != nil {
		err = g.server.ServeTLS(g.listener, "", "")
	} else {
		err = g.server.Serve(g.listener)
	}
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// Shutdown lets requests finish until the context ends, then drops the rest.
func (g *Gateway) Shutdown(ctx context.Context) {
	if g.server.Shutdown(ctx) != nil {
		g.server.Close()
	}
	g.listener.Close() // in case Serve never ran
}
