// Package console is the web page at a gateway's root, and the data that it
// shows. The page calls tools through the REST door and decides approvals
// through their own routes, so it has no power of its own.
package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/version"
	"github.com/toolfab/toolfab/internal/fabric/control"
	"github.com/toolfab/toolfab/internal/fabric/jobs"
	"github.com/toolfab/toolfab/internal/gateway/auth"
	"github.com/toolfab/toolfab/internal/gateway/guard"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/gateway/rest"
	"github.com/toolfab/toolfab/internal/gateway/sso"
	"github.com/toolfab/toolfab/internal/gateway/tasks"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// The patterns under which a [Console] is served. It does its own sign-in.
const (
	PagePattern = "GET /{$}"
	DataPattern = "GET /console/"
)

// A Config is what a [Console] shows.
type Config struct {
	Publisher *publish.Publisher
	Services  service.Directory
	Guard     *guard.Guard
	Auth      *auth.Authenticator
	Control   *control.Client
	// Jobs is nil if there is no broker.
	Jobs *jobs.Client
}

// A Console is an [http.Handler]. It listens to calls until Close.
type Console struct {
	config     Config
	mux        http.ServeMux
	history    History
	unfinished jobs.Unfinished
	summaries  atomic.Pointer[map[jobState]tasks.Summary] // of the jobs listed last
	stop       func()
}

// A viewer is who asks. With sign-in off, whoever is on this machine is an admin.
type viewer struct {
	service.Caller
	admin bool
}

type answer func(*http.Request, viewer) (json.RawMessage, *httpjson.Failure)

// New makes a console.
func New(config Config) *Console {
	c := &Console{config: config}
	c.stop = config.Guard.Audit().Log.Listen(c.history.Add)
	c.mux.HandleFunc(PagePattern, func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, "index.html") })
	c.mux.HandleFunc("GET /console/assets/{name...}", func(w http.ResponseWriter, r *http.Request) { serveAsset(w, r, r.PathValue("name")) })
	c.mux.HandleFunc("GET /console/signin", c.serveSignIn)
	for name, answer := range map[string]answer{
		"session": c.session, "overview": c.overview, "tools": c.tools, "tool": c.tool,
		"calls": forAdmins(c.calls), "jobs": forAdmins(c.jobs), "lock": forAdmins(c.lock), "logs": forAdmins(c.logs),
	} {
		c.mux.HandleFunc("GET /console/"+name, func(w http.ResponseWriter, r *http.Request) { c.serveData(w, r, answer) })
	}
	return c
}

// Close stops listening to calls.
func (c *Console) Close() { c.stop() }

func (c *Console) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !c.config.Auth.Enabled() && !isLocal(r) {
		refuseStranger(w)
		return
	}
	c.mux.ServeHTTP(w, r)
}

func refuseStranger(w http.ResponseWriter) {
	httpjson.Fail(http.StatusForbidden, "loopback_only",
		"with sign-in off, the console answers only on the gateway's own machine, and not through a proxy: set gateway.auth.tokens, gateway.auth.sso or gateway.auth.oidc").Write(w)
}

// isLocal reports whether a request comes straight from this machine. A proxy
// here also connects from loopback, but shows in the Host that it passes on, in
// the headers that it adds, or by speaking HTTP/1.0 as nginx does by default.
func isLocal(r *http.Request) bool {
	for name := range r.Header {
		if name == "Forwarded" || name == "Via" || name == "X-Real-Ip" || strings.HasPrefix(name, "X-Forwarded-") {
			return false
		}
	}
	onLoopback := func(address string) bool { return inventory.IsLoopback((&url.URL{Host: address}).Hostname()) }
	return r.ProtoAtLeast(1, 1) && onLoopback(r.RemoteAddr) && onLoopback(r.Host)
}

func (c *Console) serveData(w http.ResponseWriter, r *http.Request, answer answer) {
	if failure := rest.CrossSite(r); failure != nil {
		failure.Write(w)
		return
	}
	caller, ok := c.config.Auth.SignIn(w, r)
	if !ok {
		return
	}
	anonymous := caller.User == ""
	if anonymous && !isLocal(r) { // a reload has just turned sign-in off
		refuseStranger(w)
	} else if value, failure := answer(r, viewer{caller, anonymous || c.config.Auth.IsAdmin(caller)}); failure != nil {
		failure.Write(w)
	} else {
		httpjson.Write(w, value)
	}
}

func forAdmins(next answer) answer {
	return func(r *http.Request, v viewer) (json.RawMessage, *httpjson.Failure) {
		if !v.admin {
			return nil, httpjson.Fail(http.StatusForbidden, "forbidden", "this is only for the groups in gateway.auth.admins")
		}
		return next(r, v)
	}
}

// serveSignIn says how to sign in: where single sign-on begins, and whether a token may be pasted.
func (c *Console) serveSignIn(w http.ResponseWriter, r *http.Request) {
	settings := c.config.Auth.Settings()
	ways := struct {
		SSO   string `json:"sso,omitempty"`
		Paste bool   `json:"paste"`
	}{Paste: settings.Auth.Tokens || settings.Auth.OIDC != nil}
	if settings.Auth.SSO != nil {
		ways.SSO = settings.RootFor(r) + sso.LoginPath
	}
	httpjson.Write(w, rawjson.Marshal(ways))
}

func (c *Console) session(r *http.Request, v viewer) (json.RawMessage, *httpjson.Failure) {
	hasSSO := c.config.Auth.Settings().Auth.SSO != nil
	return rawjson.Marshal(struct {
		User      string   `json:"user,omitempty"`
		Groups    []string `json:"groups,omitempty"`
		Admin     bool     `json:"admin"`
		Approvals bool     `json:"approvals"`
		Version   string   `json:"version"`
		// SSO means that editors need no token, and Cookie that this browser signed in that way.
		SSO      bool     `json:"sso"`
		Cookie   bool     `json:"cookie"`
		Toolsets []string `json:"toolsets,omitempty"`
	}{v.User, v.Groups, v.admin, v.User != "" && c.config.Guard.Approvals() != nil, version.String(), hasSSO, hasSSO && !auth.HasToken(r), c.toolsets(v)}), nil
}

// toolsets names all of them for an admin, and else those that hold something for the viewer.
func (c *Console) toolsets(v viewer) (names []string) {
	for _, scope := range c.config.Publisher.Toolsets() {
		if v.admin || !c.config.Publisher.View(scope, v.Caller).Empty() {
			name, _ := scope.Toolset()
			names = append(names, name)
		}
	}
	return names
}
