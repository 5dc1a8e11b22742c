// Package server serves Go apps as an MCP server: as an [http.Handler] in your
// own mux, or on stdio. It reads no file, keeps no state and opens no port.
//
// It speaks every protocol revision that the Toolfab gateway does, with the same
// code. For policy, approval, audit or several machines, give the same apps to
// toolfab.Main instead.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/front"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/tool"
)

// Options configure a [Server]. The zero value suits one on this machine.
type Options struct {
	// Name and Version are what clients are told. The defaults are the first
	// app's name and the program's module version.
	Name, Version string

	// Caller says who sent an HTTP request, and is asked for each one. Tools
	// read the answer with [tool.CallerFrom], and a session serves only the
	// user who began it. An error refuses the request with status 401, and its
	// text is not sent. If Caller is nil, the caller is that of
	// [tool.WithCaller] in the request's context, or else anonymous.
	Caller func(*http.Request) (tool.Caller, error)

	// Middleware runs round every tool call, the first outermost.
	Middleware []tool.Middleware

	// Hosts are the names by which clients reach the server, beside localhost
	// and its IP addresses. Any other gets status 403, which stops DNS
	// rebinding. If Hosts is empty, a signed-in user may use any name, except
	// over loopback: behind a proxy on the same machine, list the public name.
	Hosts []string
	// Origins are the other sites, such as https://app.example, whose pages may
	// call the server. They get CORS headers, and all others status 403.
	Origins []string

	Limits Limits
}

// Limits bound what clients can make a [Server] hold. Zero means the default.
// An error names a limit as an inventory does, such as limits.call_time.
type Limits struct {
	// Request (16 MiB) and Result (64 MiB) are the largest of each, in bytes.
	Request, Result int
	// Calls and Sessions (10,000 each) are how many may be open at once. No
	// one user can take them all.
	Calls, Sessions int
	// CallTime (10 minutes) ends a call's context, and SessionIdle (30 minutes)
	// a session that is not used.
	CallTime, SessionIdle time.Duration
}

func (l Limits) door() (limit.Door, error) {
	if min(l.Request, l.Result, l.Calls, l.Sessions) < 0 || min(l.CallTime, l.SessionIdle) < 0 {
		return limit.Door{}, errors.New("a limit is negative: use zero for its default")
	}
	d := limit.DefaultDoor()
	d.Request, d.Result, d.Calls, d.Sessions = cmp.Or(l.Request, d.Request), cmp.Or(l.Result, d.Result), cmp.Or(l.Calls, d.Calls), cmp.Or(l.Sessions, d.Sessions)
	d.CallTime, d.SessionIdle = cmp.Or(l.CallTime, d.CallTime), cmp.Or(l.SessionIdle, d.SessionIdle)
	return d, nil
}

// A Server is an MCP server. It is safe for concurrent use, and logs to
// [slog.Default].
type Server struct {
	caller    func(*http.Request) (tool.Caller, error)
	limits    limit.Door
	tooSlow   error
	services  service.Set
	apps      []service.GoService
	publisher *publish.Publisher
	door      *mcpdoor.Door

	sites      front.Sites
	listsHosts bool
	budget     *front.Budget
	// shutdowns holds a context for each *http.Server, which ends as that shuts down.
	shutdowns sync.Map
	warnOnce  sync.Once

	life context.Context
	end  context.CancelCauseFunc
}

// New makes a server of apps; [tool.Manager.App] makes an app of a manager. It
// fails if a tool, prompt or resource cannot work, two apps have one name, or
// an entry of Hosts or Origins could match no request.
//
// Tools and prompts have their own names, or <app>_<name> where two apps share
// one. A private tool is left out, and guardrails apply as in a manager.
func New(options Options, apps ...tool.App) (*Server, error) {
	limits, err := options.Limits.door()
	if err != nil {
		return nil, err
	}
	if err := names.CheckHosts(options.Hosts); err != nil {
		return nil, fmt.Errorf("server.Options.Hosts: %w", err)
	}
	if err := names.CheckOrigins(options.Origins); err != nil {
		return nil, fmt.Errorf("server.Options.Origins: %w", err)
	}
	if len(apps) == 0 {
		return nil, errors.New("a server needs an app: tool.NewApp makes one of tools")
	}
	hits := limit.NewHits(slog.Default())
	s := &Server{caller: options.Caller, limits: limits, listsHosts: len(options.Hosts) > 0, budget: front.NewBudget(int64(limits.Request), nil, hits)}
	s.life, s.end = context.WithCancelCause(context.Background())
	s.tooSlow = service.Exceeded("limits.call_time", service.CodeTimeout, "the call took longer than %v (limits.call_time)", limits.CallTime)
	s.sites.HostAdvice, s.sites.OriginAdvice = "add it to server.Options.Hosts", "add it to server.Options.Origins if you trust it"
	s.sites.Allow(options.Hosts, options.Origins)
	s.publisher = publish.New(publish.Config{
		Services: &s.services, Chain: s.handle, Naming: publish.Naming{Style: publish.OwnNames},
		MaxCalls: limits.Calls, Hits: hits, Log: slog.Default(),
	})
	s.door = mcpdoor.New(s.publisher, limits)
	s.door.UseHits(hits)
	if err := s.add(apps, options.Middleware); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	s.door.UseIdentity(rawjson.Object{
		{Name: "name", Value: rawjson.Quote(cmp.Or(options.Name, apps[0].Name()))},
		{Name: "version", Value: rawjson.Quote(cmp.Or(options.Version, programVersion()))},
	}.JSON())
	return s, nil
}

func programVersion() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func (s *Server) add(apps []tool.App, middleware []tool.Middleware) error {
	shared := make([]tool.Middleware, len(middleware))
	for i, m := range middleware {
		shared[i] = appliedOnce(m)
	}
	for _, app := range apps {
		if app == nil {
			return errors.New("an app is nil")
		}
		if s.services.Get(app.Name()) != nil {
			return fmt.Errorf("two apps are named %s: rename one", app.Name())
		}
		served, err := tool.Wrap(app, shared...).(service.GoApp).Serve(service.GoConfig{Guard: true})
		if err != nil {
			return err
		}
		s.apps = append(s.apps, served)
		s.services.Put(app.Name(), served)
	}
	return nil
}

// appliedOnce lets all the apps share what a middleware sets up, such as a
// limit on calls. Package tool gives every middleware the same next handler.
func appliedOnce(m tool.Middleware) tool.Middleware {
	if m == nil {
		return nil
	}
	var handler tool.Handler
	return func(next tool.Handler) tool.Handler {
		if handler == nil {
			handler = m(next)
		}
		return handler
	}
}

// handle is all the chain that a server has: the limits on a call.
func (s *Server) handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	app := s.services.Get(req.Service)
	if req.Method == service.Subscribe {
		return app.Handle(ctx, req)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, s.limits.CallTime, s.tooSlow)
	defer cancel()
	reply, err := app.Handle(ctx, req)
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err == nil && reply.Result.Size() > s.limits.Result:
		return nil, service.Exceeded("limits.result", service.CodeInternal, "the result is larger than %d bytes (limits.result)", s.limits.Result)
	}
	return reply, err
}

// ServeStdio serves one client, usually on os.Stdin and os.Stdout, where the
// program must then print nothing else. The caller is that of [tool.WithCaller]
// in the context, whose values reach the tools.
//
// It returns nil when the input ends, after up to ten seconds for calls to
// finish. If the context ends or the server is closed, it returns the cause.
func (s *Server) ServeStdio(ctx context.Context, in io.Reader, out io.Writer) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.life, func() { cancel(context.Cause(s.life)) })()
	if s.life.Err() != nil {
		return context.Cause(s.life)
	}
	return s.door.ServeStdio(ctx, in, out, publish.Merged, callerOf(tool.CallerFrom(ctx)))
}

func callerOf(c tool.Caller) service.Caller { return service.Caller{User: c.User, Groups: c.Groups} }

// Close cancels the calls under way, ends the sessions and refuses further
// requests. It does not close the apps. To let calls finish, first call
// [http.Server.Shutdown], which also ends the streams that clients hold open.
func (s *Server) Close() (err error) {
	s.end(errors.New("the MCP server is closed"))
	s.door.Close()
	s.publisher.Close()
	for _, app := range s.apps {
		err = errors.Join(err, app.Close())
	}
	return err
}
