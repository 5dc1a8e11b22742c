package guard

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// sealed wraps a service that always asks, and echoes the state that it got.
func sealed() service.Handler {
	s := &sealer{Key: func(context.Context) ([]byte, error) { return make([]byte, keySize), nil }, Lifetime: time.Minute, Resumed: func(*service.Call) {}}
	return s.wrap(func(_ context.Context, req *service.Request) (*service.Reply, error) {
		if req.State != "" {
			return service.Text(req.State), nil
		}
		req.Call.State = "the service's own"
		return &service.Reply{State: req.Call.State}, nil
	})
}

func TestStateExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handle := sealed()
		asked, _ := handle(t.Context(), &service.Request{Call: new(service.Call)})
		if reply, err := handle(t.Context(), &service.Request{Call: new(service.Call), State: asked.State}); err != nil || reply.Text() != "the service's own" {
			t.Errorf("got %v, %v", reply, err)
		}
		time.Sleep(61 * time.Second)
		if _, err := handle(t.Context(), &service.Request{Call: new(service.Call), State: asked.State}); err == nil || !strings.Contains(err.Error(), "expired") {
			t.Errorf("got %v", err)
		}
	})
}

func FuzzForgedState(f *testing.F) {
	f.Add("v2.AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA")
	f.Add("v2.")
	f.Fuzz(func(t *testing.T, state string) {
		if _, err := sealed()(t.Context(), &service.Request{Call: new(service.Call), State: state}); state != "" && (err == nil || service.AsError(err).Code != service.CodeInvalidParams) {
			t.Errorf("%q: got %v", state, err)
		}
	})
}
