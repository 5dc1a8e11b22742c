// Package rest shows each task as a plain HTTP route, behind the same guards as MCP.
package rest

import (
	"net/http"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

// The patterns of the routes, for an [http.ServeMux].
const (
	CallPattern    = "/api/{service}/{task...}"
	OpenAPIPattern = "GET /api/openapi.json"
)

// A Door is safe for concurrent use.
type Door struct {
	publisher *publish.Publisher
	limits    inventory.Limits
	settings  func() inventory.Gateway
}

// New makes a door. Limits are fixed, but a reload may change the settings.
func New(publisher *publish.Publisher, limits inventory.Limits, settings func() inventory.Gateway) *Door {
	return &Door{publisher: publisher, limits: limits, settings: settings}
}

// Call serves [CallPattern] for a caller who has signed in.
func (d *Door) Call(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	if err := d.publisher.Enter(); err != nil {
		failureOf(err).Write(w)
		return
	}
	defer d.publisher.Leave()
	if reply, failure := d.call(r, caller); failure != nil {
		failure.Write(w)
	} else {
		writeReply(w, r, reply)
	}
}

// call checks what does not depend on the task first, and what does only if
// the caller may see the task, so that no answer tells hidden from missing.
func (d *Door) call(r *http.Request, caller service.Caller) (*service.Reply, *httpjson.Failure) {
	if failure := CrossSite(r); failure != nil {
		return nil, failure
	}
	req := &service.Request{Method: service.CallTool, Caller: caller}
	if parent := r.Header.Get("Traceparent"); parent != "" {
		req.Meta = req.Meta.With("traceparent", rawjson.Quote(parent))
	}
	var failure *httpjson.Failure
	switch r.Method {
	case http.MethodGet:
	case http.MethodPost:
		req.Args, failure = d.bodyArguments(r)
	default:
		failure = wrongMethod("GET, POST", "call a task with POST, or with GET if it is read-only")
	}
	if failure != nil {
		return nil, failure
	}
	scope, task := publish.Scope(r.PathValue("service")), r.PathValue("task")
	if !d.publisher.Has(scope) {
		return nil, notFound(scope, task, nil)
	}
	route, err := d.publisher.Route(r.Context(), scope, caller, publish.Tools, task)
	if err != nil {
		return nil, d.missing(scope, task, caller, err)
	}
	if r.Method == http.MethodGet && route.Visible() {
		if req.Args, failure = d.queryArguments(r, route.Entry.Tool); failure != nil {
			return nil, failure
		}
	}
	// A hidden task goes to the guards too, which record the attempt.
	reply, err := service.Converse(r.Context(), route.Handle, req, service.Decline)
	switch {
	case err != nil && !route.Visible():
		return nil, d.missing(scope, task, caller, err)
	case err != nil:
		return nil, failureOf(err)
	}
	return reply, nil
}

// missing admits that a service is down only to those who may know of it.
func (d *Door) missing(scope publish.Scope, task string, caller service.Caller, err error) *httpjson.Failure {
	if service.AsError(err).Code == service.CodeUnavailable && d.publisher.Sees(caller, string(scope)) {
		return failureOf(err)
	}
	return notFound(scope, task, d.publisher.View(scope, caller).Entries(publish.Tools))
}

func notFound(scope publish.Scope, task string, visible []*publish.Entry) *httpjson.Failure {
	known := make([]string, len(visible))
	for i, e := range visible {
		known[i] = e.Task
	}
	hint := names.Hint(task, known)
	if hint == "" {
		hint = ": /api/openapi.json lists the tasks that you may call"
	}
	return httpjson.Fail(http.StatusNotFound, "not_found", "there is no task %.200q in a service %.200q%s", task, scope, hint)
}

// CrossSite refuses what another site's page sends with no Origin, as it does
// for a link or an image. The gateway has judged the requests that have one.
func CrossSite(r *http.Request) *httpjson.Failure {
	if site := r.Header.Get("Sec-Fetch-Site"); site == "" || site == "same-origin" || site == "none" || r.Header.Get("Origin") != "" {
		return nil
	}
	return httpjson.Fail(http.StatusForbidden, "cross_site", "requests from other sites' pages are refused: paste the address into the browser yourself")
}
