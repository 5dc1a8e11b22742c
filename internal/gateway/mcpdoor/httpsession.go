package mcpdoor

import (
	"context"
	"net/http"

	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/service"
)

// postInitialize starts a session over HTTP.
func (d *Door) postInitialize(x *exchange, out *response) {
	s, result, err := d.initialize(x)
	if err != nil {
		out.refuse(http.StatusBadRequest, x.ID, service.AsError(err))
		return
	}
	if err := d.sessions.add(s); err != nil {
		out.refuse(http.StatusServiceUnavailable, x.ID, service.AsError(err))
		return
	}
	out.w.Header().Set(mcp.HeaderSession, s.id)
	out.finish(http.StatusOK, &mcp.Message{ID: x.ID, Body: result})
}

// enter gives an exchange its session, which it must leave. If there is none
// it refuses the request, and returns nil.
func (d *Door) enter(x *exchange, out *response) *lease {
	if revision := x.header.Get(mcp.HeaderVersion); revision != "" && !mcp.HasSessions(revision) {
		out.refuse(http.StatusBadRequest, x.ID, unsupported(revision))
		return nil
	}
	l := d.sessions.enter(x.header.Get(mcp.HeaderSession), x.scope, x.caller.User)
	if l == nil {
		out.refuse(http.StatusNotFound, x.ID, service.Errorf(service.CodeInvalidRequest, "the session has ended: initialize again"))
		return nil
	}
	x.session = l.session
	return l
}

func (d *Door) inSession(r *http.Request, x *exchange, out *response) {
	l := d.enter(x, out)
	if l == nil {
		return
	}
	defer d.sessions.leave(l)
	switch {
	case r.Method == http.MethodDelete:
		d.sessions.remove(l)
		out.w.WriteHeader(http.StatusNoContent)
	case r.Method == http.MethodGet:
		d.streamSession(r.Context(), l.session, out)
	case !x.IsRequest():
		l.receive(*x.Message)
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
	return x.session.calls.start(context.WithoutCancel(ctx), x.ID)
}

const routingHeaders = mcp.HeaderMethod + " or " + mcp.HeaderName

// headersAgree holds a session-era request to the routing headers, if it has any.
func (x *exchange) headersAgree() bool {
	name, _ := mcp.Subject(x.Message)
	return (x.header[mcp.HeaderMethod] == nil || x.headerIs(mcp.HeaderMethod, x.Method)) &&
		(x.header[mcp.HeaderName] == nil || x.headerIs(mcp.HeaderName, name))
}

// streamSession serves a session's one stream. A new one replaces the old,
// whose client may have lost it without the gateway's knowing.
func (d *Door) streamSession(ctx context.Context, s *session, out *response) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(d.draining, cancel)()
	if previous := s.stopStream.Swap(&cancel); previous != nil {
		(*previous)()
	}
	s.streaming.Lock()
	defer s.streaming.Unlock()
	out.keepAlive()
	out.comment()
	s.stream(ctx, out.send)
}
