package mcpdoor

import (
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// ServeHTTP serves one Streamable HTTP request from a caller who has signed in.
func (d *Door) ServeHTTP(w http.ResponseWriter, r *http.Request, scope publish.Scope, caller service.Caller) {
	out := &response{w: w}
	defer out.close()
	x := &exchange{Message: &mcp.Message{}, scope: scope, caller: caller, header: r.Header, send: out.send, gone: r.Context().Done()}
	switch {
	case !d.publisher.Shows(scope, caller):
		out.refuse(http.StatusNotFound, nil, service.Errorf(service.CodeUnavailable, "no service %.100q is running", scope))
	case r.Method == http.MethodPost:
		d.post(r, x, out)
	case (r.Method == http.MethodGet || r.Method == http.MethodDelete) && r.Header.Get(mcp.HeaderSession) != "":
		d.inSession(r, x, out)
	default:
		w.Header().Set("Allow", http.MethodPost)
		out.refuse(http.StatusMethodNotAllowed, nil, service.Errorf(service.CodeInvalidRequest, "this is an MCP endpoint: POST a JSON-RPC message, or try: toolfab list URL"))
	}
}

func (d *Door) post(r *http.Request, x *exchange, out *response) {
	// A page on another site cannot send this type without asking first.
	if kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(kind), "application/json") {
		out.refuse(http.StatusUnsupportedMediaType, nil, service.Errorf(service.CodeInvalidRequest, "Content-Type must be application/json"))
		return
	}
	body, err := mcp.ReadBody(r.Body, r.ContentLength, int(d.limits.Request))
	if _, long := errors.AsType[*mcp.TooLongError](err); long {
		out.refuse(http.StatusRequestEntityTooLarge, nil, d.tooLarge())
		return
	} else if full, ok := errors.AsType[*service.Error](err); ok {
		out.refuse(http.StatusServiceUnavailable, nil, full)
		return
	} else if err != nil {
		out.refuse(http.StatusBadRequest, nil, service.Errorf(service.CodeParse, "cannot read the request: %v", err))
		return
	}
	if isBatch(body) {
		d.postBatch(r.Context(), x, body, out)
		return
	}
	var malformed *service.Error
	if *x.Message, malformed = d.parse(body); malformed != nil {
		out.refuse(http.StatusBadRequest, x.ID, malformed)
		return
	}
	x.meta = x.Body.Object("_meta")
	revision := r.Header.Get(mcp.HeaderVersion)
	switch {
	case x.Method == mcp.Initialize && x.IsRequest() && x.meta.Get(mcp.MetaVersion) == nil:
		d.postInitialize(x, out)
	case revision != mcp.Stateless && r.Header.Get(mcp.HeaderSession) != "":
		d.inSession(r, x, out)
	case !x.IsRequest():
		out.accept()
	default:
		d.postStateless(r.Context(), x, out)
	}
}

func (d *Door) postStateless(ctx context.Context, x *exchange, out *response) {
	if err := x.admit(); err != nil {
		out.refuse(http.StatusBadRequest, x.ID, err)
		return
	}
	out.keepAlive()
	m := d.answer(ctx, x)
	status := http.StatusOK
	if m.Error != nil {
		switch m.Error.Code {
		case service.CodeMethodNotFound:
			status = http.StatusNotFound
		case service.CodeHeaderMismatch, service.CodeMissingCapability, service.CodeUnsupportedVersion:
			status = http.StatusBadRequest
		}
	}
	out.finish(status, &m)
}
