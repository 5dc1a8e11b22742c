package registry_test

import (
	"context"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testapp"
)

// BenchmarkRemoteCall compares a gateway's call to a worker with a bare NATS
// request of the same bytes, through the same broker.
func BenchmarkRemoteCall(b *testing.B) {
	l := newLab(b)
	args := []byte(`{"host":"r1","command":"show version"}`)
	l.host(l.inventory("edge", "side-door"), newStub(func(_ context.Context, req *service.Request) (*service.Reply, error) {
		return service.Structured(req.Args), nil
	}))
	caller, responder := l.dial(l.inventory("", "sesame")).Conn(), l.dial(l.inventory("", "sesame")).Conn()
	must(responder.Subscribe("bare", func(m *nats.Msg) { _ = m.Respond(m.Data) }))
	if err := responder.Flush(); err != nil {
		b.Fatal(err)
	}
	b.ResetTimer()
	bare := testapp.Rate(b, func() error {
		_, err := caller.RequestWithContext(b.Context(), "bare", args)
		return err
	})
	calls := testapp.Rate(b, func() error {
		_, err := l.call(b.Context(), service.Request{Args: args})
		return err
	})
	b.ReportMetric(calls, "calls/s")
	b.ReportMetric(calls/bare, "of-bare")
}

// BenchmarkLargeResult shows, in its allocations, how often a result is copied.
func BenchmarkLargeResult(b *testing.B) {
	l, reply := newLab(b), service.Text(strings.Repeat("a line of text\n", 1<<16))
	l.host(l.inventory("edge", "side-door"), newStub(func(context.Context, *service.Request) (*service.Reply, error) { return reply, nil }))
	b.SetBytes(int64(reply.Result.Size()))
	b.ReportAllocs()
	for b.Loop() {
		must(l.call(b.Context(), service.Request{}))
	}
}
