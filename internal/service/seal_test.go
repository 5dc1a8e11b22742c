package service

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// sealed wraps a service that always asks, and echoes the state that it got.
func sealed() Handler {
	s := &Sealer{Key: func(context.Context) ([]byte, error) { return make([]byte, KeySize), nil }, Lifetime: time.Minute}
	return s.Wrap(func(_ context.Context, req *Request) (*Reply, error) {
		if req.State != "" {
			return Text(req.State), nil
		}
		return &Reply{State: "the service's own"}, nil
	})
}

func TestStateExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handle := sealed()
		asked, _ := handle(t.Context(), &Request{})
		if reply, err := handle(t.Context(), &Request{State: asked.State}); err != nil || reply.Text() != "the service's own" {
			t.Errorf("got %v, %v", reply, err)
		}
		time.Sleep(61 * time.Second)
		if _, err := handle(t.Context(), &Request{State: asked.State}); err == nil || !strings.Contains(err.Error(), "expired") {
			t.Errorf("got %v", err)
		}
	})
}

func FuzzForgedState(f *testing.F) {
	f.Add("v1.AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA")
	f.Add("v1.")
	f.Fuzz(func(t *testing.T, state string) {
		if _, err := sealed()(t.Context(), &Request{State: state}); state != "" && (err == nil || AsError(err).Code != CodeInvalidParams) {
			t.Errorf("%q: got %v", state, err)
		}
	})
}
