// Package rest shows each tool as a plain HTTP route, behind the same guards as MCP.
package rest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// The patterns of the routes, for an [http.ServeMux].
const (
	CallPattern    = "/api/{service}/{task...}"
	OpenAPIPattern = "GET /api/openapi.json"
)

// attendedHeader sets [service.Door.Attended].
const attendedHeader = "Toolfab-Attended"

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
	open, err := d.publisher.Enter(caller)
	if err != nil {
		failureOf(err).Write(w)
		return
	}
	defer open.Leave()
	if reply, failure := d.call(r, &service.Request{Method: service.CallTool, Caller: caller, Memory: open.Memory}); failure != nil {
		failure.Write(w)
	} else {
		writeReply(w, r, reply)
	}
}

// call checks what does not depend on the tool first, and what does only if
// the caller may see the tool, so that no answer tells hidden from missing.
func (d *Door) call(r *http.Request, req *service.Request) (*service.Reply, *httpjson.Failure) {
	if failure := CrossSite(r); failure != nil {
		return nil, failure
	}
	caller := req.Caller
	req.Door.Attended = r.Header.Get(attendedHeader) == "true"
	req.Door.Agent, _, _ = strings.Cut(r.UserAgent(), " ")
	if parent := r.Header.Get("Traceparent"); parent != "" {
		req.Meta = req.Meta.With("traceparent", rawjson.Quote(parent))
	}
	var failure *httpjson.Failure
	switch r.Method {
	case http.MethodGet:
	case http.MethodPost:
		req.Args, failure = d.bodyArguments(r, caller)
	default:
		failure = wrongMethod("GET, POST", "call a task with POST, or with GET if it is read-only")
	}
	if failure != nil {
		return nil, failure
	}
	scope, name := publish.ServiceScope(r.PathValue("service")), r.PathValue("task")
	if err := d.publisher.Await(r.Context(), scope); err != nil {
		return nil, d.missing(scope, name, caller, err)
	} else if !d.publisher.Has(scope) {
		return nil, notFound(scope, name, nil)
	}
	route, err := d.publisher.Route(r.Context(), scope, caller, publish.Tools, name)
	if err != nil {
		return nil, d.missing(scope, name, caller, err)
	}
	if r.Method == http.MethodGet && route.Visible() {
		if req.Args, failure = d.queryArguments(r, caller, route.Entry.Tool); failure != nil {
			return nil, failure
		}
	}
	// A hidden tool goes to the guards too, which record the attempt.
	reply, err := service.Converse(r.Context(), route.Handle, req, service.Decline)
	switch {
	case err != nil && !route.Visible():
		return nil, d.missing(scope, name, caller, err)
	case err != nil:
		return nil, failureOf(err)
	}
	return reply, nil
}

// missing admits that a service is down only to those who may know of it.
func (d *Door) missing(scope publish.Scope, name string, caller service.Caller, err error) *httpjson.Failure {
	if service.AsError(err).Code == service.CodeUnavailable && d.publisher.Sees(caller, string(scope)) {
		return failureOf(err)
	}
	return notFound(scope, name, d.publisher.View(scope, caller).Entries(publish.Tools))
}

func notFound(scope publish.Scope, name string, visible []*publish.Entry) *httpjson.Failure {
	known := make([]string, len(visible))
	for i, e := range visible {
		known[i] = e.ShortName
	}
	hint := names.Hint(name, known)
	if hint == "" {
		hint = ": /api/openapi.json lists the tasks that you may call"
	}
	return httpjson.Fail(http.StatusNotFound, "not_found", "there is no task %.200q in a service %.200q%s", name, scope, hint)
}

// CrossSite refuses what another site's page sends with no Origin, as it does
// for a link or an image. The gateway has judged the requests that have one.
func CrossSite(r *http.Request) *httpjson.Failure {
	if site := r.Header.Get("Sec-Fetch-Site"); site == "" || site == "same-origin" || site == "none" || r.Header.Get("Origin") != "" {
		return nil
	}
	return httpjson.Fail(http.StatusForbidden, "cross_site", "requests from other sites' pages are refused: paste the address into the browser yourself")
}

// bodyArguments reads a POST's JSON object. An empty body is no arguments.
func (d *Door) bodyArguments(r *http.Request, caller service.Caller) (json.RawMessage, *httpjson.Failure) {
	if r.URL.RawQuery != "" {
		return nil, badArguments("a POST takes its arguments as a JSON body: move them there from the URL")
	}
	body, err := mcp.ReadBody(r.Body, r.ContentLength, int(d.limits.Request))
	if _, long := errors.AsType[*mcp.TooLongError](err); long {
		return nil, d.tooLarge()
	} else if full, ok := errors.AsType[*service.Error](err); ok {
		return nil, failureOf(full)
	} else if err != nil {
		return nil, badArguments("cannot read the request: %v", err)
	}
	if body = bytes.Trim(body, " \t\r\n"); len(body) == 0 {
		return nil, nil
	}
	if kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); kind != httpjson.Type {
		return nil, httpjson.Fail(http.StatusUnsupportedMediaType, "unsupported_media_type", "send the header Content-Type: application/json, as curl --json does")
	}
	return d.checked(body, caller)
}

// queryArguments gives a GET's query the types of the tool's schema.
func (d *Door) queryArguments(r *http.Request, caller service.Caller, t *service.Tool) (json.RawMessage, *httpjson.Failure) {
	if !t.ReadOnly() {
		return nil, wrongMethod(http.MethodPost, "this task is not read-only: call it with POST and a JSON body")
	}
	if len(r.URL.RawQuery) > int(d.limits.Request) {
		return nil, d.tooLarge()
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badArguments("cannot read the query: %v", err)
	}
	schema := schema.NewOutline(t.InputSchema())
	var args rawjson.Object
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if !utf8.ValidString(name) || slices.ContainsFunc(query[name], func(text string) bool { return !utf8.ValidString(text) }) {
			return nil, badArguments("argument %.100q is not UTF-8", name)
		}
		value, err := schema.Property(name).Values(query[name])
		if err != nil {
			return nil, badArguments("argument %.100q: %v", name, err)
		}
		args = append(args, rawjson.Member{Name: name, Value: value})
	}
	return d.checked(args.JSON(), caller)
}

func (d *Door) checked(args json.RawMessage, caller service.Caller) (json.RawMessage, *httpjson.Failure) {
	err := rawjson.Check(args, d.limits.Depth)
	if _, deep := errors.AsType[*rawjson.DepthError](err); deep {
		d.publisher.Hit("limits.depth", caller)
		return nil, badArguments("the arguments are nested more than %d deep (limits.depth)", d.limits.Depth)
	} else if err != nil {
		return nil, badArguments("the arguments are not valid JSON: %.300s", err)
	}
	if !rawjson.IsObject(args) {
		return nil, badArguments(`the arguments must be a JSON object, such as {"name": "value"}`)
	}
	return args, nil
}

func (d *Door) tooLarge() *httpjson.Failure {
	return httpjson.Fail(http.StatusRequestEntityTooLarge, "too_large", "the request is larger than %d bytes (limits.request)", d.limits.Request)
}

// wholeType, in Accept, asks for the whole MCP result instead of its value.
const wholeType = "application/vnd.toolfab.result+json"

func badArguments(format string, args ...any) *httpjson.Failure {
	return httpjson.Fail(http.StatusBadRequest, string(service.BadArguments), format, args...)
}

func wrongMethod(allow, advice string) *httpjson.Failure {
	return &httpjson.Failure{Status: http.StatusMethodNotAllowed, Code: "method_not_allowed", Description: advice, Allow: allow}
}

func failureOf(err error) *httpjson.Failure {
	if errors.Is(err, service.ErrCannotAsk) {
		return httpjson.Fail(http.StatusUnprocessableEntity, "needs_client", "the task asked for something that only an MCP client can give: call it at /mcp")
	}
	rpc := service.AsError(err)
	f := &httpjson.Failure{Status: http.StatusBadGateway, Code: "service_error", Description: rpc.Message, CallID: service.CallIDOf(err)}
	switch rpc.Code {
	case service.CodeInvalidParams:
		f.Status, f.Code = http.StatusBadRequest, string(service.BadArguments)
	case service.CodeRefused:
		f.Status, f.Code = http.StatusForbidden, string(service.Forbidden)
	case service.CodeMissingCapability:
		f.Status, f.Code = http.StatusUnprocessableEntity, "needs_client"
	case service.CodeOutcomeUnknown:
		f.Code = "outcome_unknown"
	case service.CodeUnavailable:
		f.Status, f.Code = http.StatusServiceUnavailable, "unavailable"
	case service.CodeTimeout:
		f.Status, f.Code = http.StatusGatewayTimeout, "timeout"
	}
	return f
}

func writeReply(w http.ResponseWriter, r *http.Request, reply *service.Reply) {
	whole := strings.Contains(r.Header.Get("Accept"), wholeType)
	switch {
	case reply.Failed():
		f := httpjson.Fail(refusalStatus(reply.Refusal), cmp.Or(string(reply.Refusal), "tool_error"), "%s", reply.Text())
		f.Result, f.CallID = richValue(reply), reply.CallID()
		if whole {
			f.Result = reply.Result.JSON()
		}
		if reply.RetryAfter > 0 {
			w.Header().Set("Retry-After", strconv.Itoa(int(reply.RetryAfter.Seconds())))
		}
		f.Write(w)
	case whole:
		httpjson.WriteAs(w, wholeType, reply.Result.JSON())
	default:
		value := richValue(reply)
		if value == nil {
			value = rawjson.Quote(reply.Text())
		}
		httpjson.Write(w, value)
	}
}

func refusalStatus(why service.Refusal) int {
	switch why {
	case service.BadArguments:
		return http.StatusBadRequest
	case service.Forbidden:
		return http.StatusForbidden
	case service.RateLimited:
		return http.StatusTooManyRequests
	}
	return http.StatusUnprocessableEntity
}

// richValue is a result's structured content, or else its blocks if some are
// not text. It is nil for text alone.
func richValue(reply *service.Reply) json.RawMessage {
	// Some servers send null beside their text to mean no structured content.
	if value := reply.Result.Get("structuredContent"); value != nil && (!rawjson.IsNull(value) || reply.Text() == "null") {
		return value
	}
	content := reply.Result.Get("content")
	blocks, _ := rawjson.Elements(content)
	for _, raw := range blocks {
		if block, _ := rawjson.Parse(raw); block.Text("type") != "text" {
			return content
		}
	}
	return nil
}
