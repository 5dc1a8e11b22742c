package registry_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source"
)

// hostWithin runs a service as a node does, with the given limits.call_time.
func (l *lab) hostWithin(timeout time.Duration, svc service.Service) {
	inv, own := l.inventory("edge", "side-door"), l.inventory("edge", "side-door")
	own.Limits.CallTime = timeout
	services := must(source.Start(inv, nil, func(next service.Handler) service.Handler { return next }, nil, quiet))
	services.Add(own, "net", svc)
	l.host(inv, services.Get("net"))
}

func TestAServiceMayTakeLongerThanTheGatewayAllowsItsOwn(t *testing.T) {
	for _, onAll := range []bool{false, true} {
		l, left := newLab(t), make(chan time.Duration, 1)
		svc := newStub(func(ctx context.Context, _ *service.Request) (*service.Reply, error) {
			deadline, _ := ctx.Deadline()
			left <- time.Until(deadline)
			return service.Text("done"), nil
		})
		svc.Catalog().Tools[0].OnAll = onAll
		l.hostWithin(3*time.Hour, svc)
		must(l.call(t.Context(), service.Request{}))
		if got := (<-left).Round(time.Hour); got != 3*time.Hour {
			t.Errorf("on all %v: the call had %v", onAll, got)
		}
	}
}

func TestAWorkerThatNeverAnswersIsHeldToItsTimeout(t *testing.T) {
	l := newLab(t)
	l.hostWithin(50*time.Millisecond, newStub(func(context.Context, *service.Request) (*service.Reply, error) {
		<-t.Context().Done()
		return nil, context.Canceled
	}))
	_, err := l.call(t.Context(), service.Request{})
	if code(err) != service.CodeTimeout || !strings.Contains(service.AsError(err).Message, "longer than 50ms") {
		t.Errorf("got %v", err)
	}
}
