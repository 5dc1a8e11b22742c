package registry_test

import (
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// asking is a service whose calls ask a question. It reports how each ask ended.
func asking(t *testing.T, beforeReply func(context.Context)) (*stub, <-chan error) {
	lot, ended := new(service.Lot), make(chan error, 1)
	t.Cleanup(func() { lot.Close() })
	return newStub(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if req.Name == "hang" {
			req.Notify(service.NewProgress(0, 0, ""))
			<-ctx.Done()
			return nil, ctx.Err()
		}
		reply, err := lot.Handle(ctx, req, func(ctx context.Context, _ *service.Request, ask service.Ask) (*service.Reply, error) {
			_, err := ask(ctx, service.Question{Method: service.Elicit, Params: json.RawMessage(`{}`)})
			ended <- err
			return service.Text("done"), nil
		})
		if req.State == "" {
			beforeReply(ctx)
		}
		return reply, err
	}), ended
}

var elicits = json.RawMessage(`{"elicitation":{}}`)

func expectCancelled(t *testing.T, ended <-chan error) {
	t.Helper()
	select {
	case err := <-ended:
		if err == nil {
			t.Error("the question was answered")
		}
	case <-time.After(30 * time.Second):
		t.Error("the call still waits for its answer")
	}
}

func TestACancellationThatCrossesAQuestionEndsTheCall(t *testing.T) {
	for name, handover := range map[string]*service.Handover{"plain": nil, "may become a task": {Key: func(int) string { return "k" }, After: time.Hour}} {
		t.Run(name, func(t *testing.T) {
			l := newLab(t)
			ctx, cancel := context.WithCancel(t.Context())
			svc, ended := asking(t, func(round context.Context) {
				cancel()
				<-round.Done()
			})
			l.host(l.inventory("far", "sesame"), svc)
			if _, err := l.call(ctx, service.Request{Capabilities: elicits, Call: &service.Call{Handover: handover}}); err == nil {
				t.Fatal("the round was not cancelled")
			}
			expectCancelled(t, ended)
		})
	}
}

func TestAbandoningAQuestionNeedsNoSlot(t *testing.T) {
	l := newLab(t)
	inv := l.inventory("far", "sesame")
	inv.Worker.MaxCalls = 1
	svc, ended := asking(t, func(context.Context) {})
	l.host(inv, svc)
	first := must(l.call(t.Context(), service.Request{Capabilities: elicits}))
	busy := make(chan struct{})
	go func() {
		_, _ = l.call(t.Context(), service.Request{Method: service.CallTool, Name: "hang", Sink: func(service.Notice) { close(busy) }})
	}()
	<-busy
	call := func(ctx context.Context, req *service.Request) (*service.Reply, error) { return l.call(ctx, *req) }
	service.Abandon(t.Context(), call, service.Request{State: first.State})
	expectCancelled(t, ended)
}
