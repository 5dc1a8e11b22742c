package registry_test

import (
	"bytes"
	"context"
	"errors"
	"reflect"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/registry"
	"github.com/toolfab/toolfab/internal/service"
)

func TestACallCrossesWhole(t *testing.T) {
	l := newLab(t)
	failure := &service.Error{Code: -32042, Message: "sign in first", Data: []byte(`{"url":"x"}`)}
	seen := make(chan service.Request, 2)
	l.host(l.inventory("edge", "side-door"), newStub(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if deadline, _ := ctx.Deadline(); time.Until(deadline) > 30*time.Second || time.Until(deadline) < 0 {
			return nil, errors.New("the deadline did not cross")
		}
		for i := range 500 {
			req.Notify(service.NewProgress(float64(i), 0, ""))
		}
		if seen <- *req; req.Args == nil {
			return nil, failure
		}
		return service.Structured(req.Args), nil
	}))
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	var notices []service.Notice
	sent := service.Request{
		Args: []byte(`{"z": 9007199254740993, "a":1}`), Caller: service.Caller{User: "ann", Groups: []string{"ops"}},
		Sink: func(n service.Notice) { notices = append(notices, n) },
	}
	if reply := must(l.call(ctx, sent)); !reflect.DeepEqual(reply, service.Structured(sent.Args)) {
		t.Errorf("the result is %s", reply.Result.JSON())
	}
	if got := <-seen; !reflect.DeepEqual(got.Caller, sent.Caller) {
		t.Errorf("the caller is %+v", got.Caller)
	}
	if len(notices) != 500 || !reflect.DeepEqual(notices[499], service.NewProgress(499, 0, "")) {
		t.Errorf("%d notices came", len(notices))
	}
	if _, err := l.call(ctx, service.Request{}); !reflect.DeepEqual(service.AsError(err), failure) {
		t.Errorf("the error is %+v", err)
	}
}

func TestLargePayloads(t *testing.T) {
	l := newLab(t)
	inv := l.inventory("edge", "side-door")
	l.host(inv, newStub(func(_ context.Context, req *service.Request) (*service.Reply, error) {
		if req.Args == nil {
			return service.Text(strings.Repeat("x", int(inv.Limits.Result)-len(req.LogLevel))), nil
		}
		return &service.Reply{Result: rawjson.Object{{Name: "structuredContent", Value: req.Args}}}, nil
	}))
	sized := func(n int) []byte { return []byte(`{"a":"` + strings.Repeat("0123456", n/7) + `"}`) }
	var calls sync.WaitGroup
	for _, size := range []int{256<<10 - 200, 256 << 10, 1 << 20, 3 << 20, 16<<20 - 10} {
		calls.Go(func() {
			args := sized(size)
			if reply, err := l.call(t.Context(), service.Request{Args: args}); err != nil || !bytes.Equal(reply.Value(), args) {
				t.Errorf("%d bytes did not come back: %v", size, err)
			}
		})
	}
	calls.Wait()
	if _, err := l.call(t.Context(), service.Request{LogLevel: strings.Repeat("-", 100)}); err != nil {
		t.Errorf("a result just under the limit: %v", err)
	}
	for limit, args := range map[string][]byte{"limits.result": nil, "limits.request": sized(18 << 20)} {
		if _, err := l.call(t.Context(), service.Request{Args: args}); err == nil || !strings.Contains(err.Error(), limit) {
			t.Errorf("past %s: %v", limit, err)
		}
	}
}

func TestLimitCancelAndDrain(t *testing.T) {
	l := newLab(t)
	inv := l.inventory("edge", "side-door")
	inv.Worker.MaxCalls = 1
	running, finish, ended := make(chan service.Method, 3), make(chan struct{}), make(chan error, 3)
	var calls atomic.Int32
	w := l.host(inv, newStub(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if running <- req.Method; req.Method == service.Subscribe {
			<-ctx.Done()
			return nil, ctx.Err()
		}
		defer calls.Add(-1)
		if calls.Add(1) > 1 {
			t.Error("two calls ran at once")
		}
		select {
		case <-finish:
		case <-ctx.Done():
		}
		return service.Text("done"), nil
	}))
	call := func(ctx context.Context, req service.Request) {
		_, err := l.call(ctx, req)
		ended <- err
	}
	first, cancel := context.WithCancel(t.Context())
	go call(first, service.Request{})
	<-running
	go call(t.Context(), service.Request{})
	go call(t.Context(), service.Request{Method: service.Subscribe, Name: "x://y"})
	if method := <-running; method != service.Subscribe {
		t.Fatalf("%s got past the limit", method)
	}
	cancel()
	if err := <-ended; !errors.Is(err, context.Canceled) {
		t.Fatal(err)
	}
	<-running // so the cancellation freed the slot

	drained := make(chan error)
	go func() { drained <- w.Drain(t.Context()) }()
	if err := <-ended; err == nil || !strings.Contains(err.Error(), "subscribe again") {
		t.Errorf("the subscription ended with %v", err)
	}
	l.until("the service go", func() bool { return l.Get("net") == nil })
	close(finish)
	if err := errors.Join(<-ended, <-drained); err != nil {
		t.Errorf("the call under way: %v", err)
	}
}

func TestOnlyACallThatDidNotRunGoesElsewhere(t *testing.T) {
	l := newLab(t)
	var fault atomic.Int32
	l.host(l.inventory("a", "sesame"), newStub(func(context.Context, *service.Request) (*service.Reply, error) {
		return nil, service.Errorf(int(fault.Load()), "no")
	}))
	l.host(l.inventory("b", "sesame"), saying("b"))
	for code, want := range map[int32]int{service.CodeUnavailable: 0, service.CodeOutcomeUnknown: 2} {
		fault.Store(code)
		failed := 0
		for range 4 {
			if _, err := l.call(t.Context(), service.Request{}); err != nil {
				failed++
			}
		}
		if failed != want {
			t.Errorf("with code %d, %d of 4 calls failed", code, failed)
		}
	}
}

func TestAKeyRunsOnce(t *testing.T) {
	l := newLab(t)
	var runs atomic.Int32
	l.host(l.inventory("edge", "side-door"), newStub(func(context.Context, *service.Request) (*service.Reply, error) {
		return service.Structured(rawjson.Marshal(runs.Add(1))), nil
	}))
	w, req := l.registry.Hosts("net")[0], &service.Request{Method: service.CallTool, Service: "net", Name: "cli"}
	for range 2 {
		if reply := must(l.registry.CallOnce(t.Context(), w, req, "k", time.Time{})); reply.Text() != "1" {
			t.Errorf("got %s", reply.Text())
		}
	}
	for _, key := range []string{"k", "cancelled on its way"} {
		l.registry.Forget(w.Name, w.Instance, key)
		if _, err := l.registry.CallOnce(t.Context(), w, req, key, time.Time{}); code(err) != service.CodeOutcomeUnknown || runs.Load() != 1 {
			t.Errorf("%s: %d runs, %v", key, runs.Load(), err)
		}
	}
}

func TestWhoeverJoinsAKeyLearnsItsProgress(t *testing.T) {
	l := newLab(t)
	l.host(l.inventory("far", "sesame"), newStub(func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		req.Notify(service.NewProgress(1, 2, "lifting"))
		<-ctx.Done()
		return nil, ctx.Err()
	}))
	for range 2 { // the second comes after the only report
		ctx, leave := context.WithTimeout(t.Context(), 30*time.Second)
		req := &service.Request{Method: service.CallTool, Service: "net", Name: "cli", Sink: func(service.Notice) { leave() }}
		if _, err := l.registry.CallOnce(ctx, l.registry.Hosts("net")[0], req, "key", time.Time{}); !errors.Is(err, context.Canceled) {
			t.Errorf("no progress came: %v", err)
		}
	}
}

func TestADeadWorkerFailsItsCallAndIsUnlisted(t *testing.T) {
	l := newLab(t)
	inv := l.inventory("edge", "side-door")
	conn := l.dial(inv).Conn()
	services := new(service.Set)
	services.Put("net", newStub(func(context.Context, *service.Request) (*service.Reply, error) {
		conn.Close()
		return service.Text("never heard"), nil
	}))
	must(l.joinOn(conn, inv, services))
	l.until("the service come", func() bool { return l.Get("net") != nil })
	if _, err := l.call(t.Context(), service.Request{}); !errors.Is(err, registry.ErrLost) {
		t.Errorf("got %v", err)
	}
	l.until("the service go", func() bool { return l.Get("net") == nil })
}
