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
	defer x.leave()
	switch err := d.publisher.Await(r.Context(), scope); {
	case err != nil:
		out.refuse(http.StatusServiceUnavailable, nil, service.AsError(err))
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
	// A page on another site cannot send this type without a CORS preflight.
	if kind, _, _ := strings.Cut(r.Header.Get("Content-Type"), ";"); !strings.EqualFold(strings.TrimSpace(kind), "application/json") {
		out.refuse(http.StatusUnsupportedMediaType, nil, service.Errorf(service.CodeInvalidRequest, "Content-Type must be application/json"))
		return
	}
	body, err := mcp.ReadBody(r.Body, r.ContentLength, d.limits.Request)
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
	if *x.Message, malformed = d.parse(body, x.caller); malformed != nil {
		out.refuse(http.StatusBadRequest, x.ID, malformed)
		return
	}
	x.meta = x.Body.Object("_meta")
	revision := r.Header.Get(mcp.HeaderVersion)
	switch {
	case x.Method == mcp.Initialize && x.IsRequest() && x.meta.Get(mcp.MetaVersion) == nil:
		d.postInitialize(r.Context(), x, out)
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

// postInitialize starts a session over HTTP.
func (d *Door) postInitialize(ctx context.Context, x *exchange, out *response) {
	s, result, err := d.initialize(x)
	if err != nil {
		out.refuse(http.StatusBadRequest, x.ID, service.AsError(err))
		return
	}
	d.share(ctx, s)
	l, err := d.sessions.add(s)
	if err != nil {
		out.refuse(http.StatusServiceUnavailable, x.ID, service.AsError(err))
		return
	}
	d.sessions.leave(l)
	out.w.Header().Set(mcp.HeaderSession, s.id)
	out.finish(http.StatusOK, &mcp.Message{ID: x.ID, Body: result})
}

// enter gives an exchange its session, which it must leave. If there is none
// it refuses the request, and returns nil.
func (d *Door) enter(ctx context.Context, x *exchange, out *response) *lease {
	if revision := x.header.Get(mcp.HeaderVersion); revision != "" && !mcp.HasSessions(revision) {
		out.refuse(http.StatusBadRequest, x.ID, unsupported(revision))
		return nil
	}
	l, err := d.find(ctx, x)
	if err != nil {
		out.refuse(http.StatusServiceUnavailable, x.ID, service.AsError(err))
		return nil
	} else if l == nil {
		out.refuse(http.StatusNotFound, x.ID, service.Errorf(service.CodeInvalidRequest, "the session has ended: initialize again"))
		return nil
	}
	x.session = l.session
	return l
}

func (d *Door) inSession(r *http.Request, x *exchange, out *response) {
	l := d.enter(r.Context(), x, out)
	if l == nil {
		return
	}
	defer d.sessions.leave(l)
	switch {
	case r.Method == http.MethodDelete:
		d.change(context.WithoutCancel(r.Context()), l.session, func(r *record) { r.Ended, r.Follows, r.Capabilities = true, nil, nil })
		l.close()
		out.w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodGet:
		d.streamSession(r.Context(), l.session, x.caller, out)
	case !x.IsRequest():
		d.deliver(r.Context(), l.session, *x.Message)
		out.accept()
	case !x.headersAgree():
		out.refuse(http.StatusBadRequest, x.ID, mismatch(routingHeaders))
	default:
		ctx, done := x.begin(r.Context())
		defer done()
		out.keepAlive()
		m := d.answer(ctx, x)
		out.finish(http.StatusOK, &m)
	}
}

// begin returns a request's context, and what to call when it is answered. In
// this era a dropped connection is no cancellation, so a change that has begun
// is not cut short by one.
func (x *exchange) begin(ctx context.Context) (context.Context, func()) {
	x.connection = ctx
	return x.session.calls.start(context.WithoutCancel(ctx), x.ID)
}

const routingHeaders = mcp.HeaderMethod + " or " + mcp.HeaderName

// headersAgree reports whether a session-era request matches its routing headers, if any.
func (x *exchange) headersAgree() bool {
	name, _ := mcp.Subject(x.Message)
	return (x.header[mcp.HeaderMethod] == nil || x.headerIs(mcp.HeaderMethod, x.Method)) &&
		(x.header[mcp.HeaderName] == nil || x.headerIs(mcp.HeaderName, name))
}

// streamSession serves a session's one stream. A new one replaces the old, on
// any gateway, whose client may have lost it without the gateway's knowing.
func (d *Door) streamSession(ctx context.Context, s *session, caller service.Caller, out *response) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.draining, cancel)()
	s.replaceStream(&cancel)
	s.streaming.Lock()
	defer s.streaming.Unlock()
	d.tell(ctx, s, note{Stream: true})
	s.setListener(new(s.as(caller)))
	defer s.setListener(nil)
	d.followRecorded(s, true)
	out.keepAlive()
	out.comment()
	s.stream(ctx, out.send)
}

// postBatch answers a batch's requests side by side, on one event stream.
func (d *Door) postBatch(ctx context.Context, batch *exchange, body []byte, out *response) {
	if batch.header.Get(mcp.HeaderSession) != "" {
		l := d.enter(ctx, batch, out)
		if l == nil {
			return
		}
		defer d.sessions.leave(l)
	}
	messages, err := unbatch(batch.session, body)
	if err != nil {
		out.refuse(http.StatusBadRequest, nil, err)
		return
	}
	out.keepAlive()
	var answers handlers
	for _, data := range messages {
		m, malformed := d.parse(data, batch.caller)
		x := *batch
		x.Message, x.meta = &m, m.Body.Object("_meta")
		switch {
		case malformed != nil:
			out.send(&mcp.Message{ID: m.ID, Error: malformed})
		case !m.IsRequest():
			d.deliver(ctx, x.session, m)
		case !x.headersAgree():
			out.send(&mcp.Message{ID: m.ID, Error: mismatch(routingHeaders)})
		default:
			ctx, done := x.begin(ctx)
			answers.Go(func() {
				defer done()
				defer x.leave()
				out.send(new(d.answer(ctx, &x)))
			})
		}
	}
	answers.Wait()
	out.accept()
}
