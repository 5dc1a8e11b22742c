package fabric_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/fabric"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/internal/test/testserver"
	"github.com/toolfab/toolfab/tool"
)

// brokerOf returns the address and the credential of a running inventory's broker.
func brokerOf(path string) (string, nats.Option) {
	read := func(name string) string {
		return strings.TrimSpace(string(must(os.ReadFile(filepath.Join(filepath.Dir(path), ".toolfab", name)))))
	}
	return read("broker.address"), nats.Token(read("broker.token"))
}

func TestAnotherClientPicksUpAJob(t *testing.T) {
	path, ctx := inventory(t), t.Context()
	start(t, path, testapp.Lab())
	address, token := brokerOf(path)
	first := must(fabric.Connect(ctx, address, token))
	id := must(first.Submit(ctx, fabric.Job{Service: "lab", Task: "echo", Kwargs: map[string]string{"text": "hi"}})).ID()
	first.Close()

	conn := must(nats.Connect(address, token))
	defer conn.Close()
	second := must(fabric.NewClient(ctx, conn))
	if result := must(second.Handle(id).Wait(ctx))["w"]; string(result.Result) != `"hi"` || result.JobID != id {
		t.Errorf("got %+v", result)
	}
	if err := second.Handle(id).Cancel(ctx); !errors.Is(err, fabric.ErrEnded) {
		t.Errorf("a late cancel gave %v", err)
	}
	if _, err := second.Handle(strings.Repeat("0", len(id))).Wait(ctx); !errors.Is(err, fabric.ErrUnknownJob) {
		t.Errorf("a wrong id gave %v", err)
	}
	if second.Close(); conn.IsClosed() {
		t.Error("the client closed its caller's connection")
	}
}

func TestConnectLeaksNoPassword(t *testing.T) {
	path := inventory(t)
	start(t, path)
	address, _ := brokerOf(path)
	for url, want := range map[string]string{"nats://me:s3cret@" + address: "refused the credential", "nats://me:s3cret@[x": "must look like"} {
		if _, err := fabric.Connect(t.Context(), url); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "s3cret") {
			t.Errorf("got %v, want %q and no password", err, want)
		}
	}
}

func TestConnectEndsWithItsContextAndLeavesNoConnection(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	failed := make(chan error)
	go func() {
		_, err := fabric.Connect(ctx, listener.Addr().String(), nats.Timeout(time.Hour))
		failed <- err
	}()
	slow := must(listener.Accept())
	defer slow.Close()
	cancel()
	if err := <-failed; !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	fmt.Fprint(slow, "INFO {}\r\nPONG\r\n")
	if said := string(must(io.ReadAll(slow))); strings.Count(said, "PING") != 1 {
		t.Errorf("the client should greet the late broker and leave, but said %q", said)
	}
}

func TestDecline(t *testing.T) {
	client, ctx := start(t, inventory(t), tool.NewApp("shy", tool.Func(func(ctx context.Context, _ struct{}) (string, error) {
		_, first := tool.Ask[struct{ Sure bool }](ctx, "Sure?")
		second, err := tool.Ask[struct{ Sure bool }](ctx, "Really?")
		return fmt.Sprint(errors.Is(first, tool.ErrDeclined), second.Sure), err
	}, "Ask twice.", tool.Name("ask")))), t.Context()
	job := must(client.Submit(ctx, fabric.Job{Service: "shy", Task: "ask"}))
	var declined fabric.Event
	for event, err := range job.Events(ctx) {
		switch event.Message {
		case "Sure?":
			declined, err = event, job.Decline(ctx, event)
		case "Really?":
			if err := job.Decline(ctx, declined); !errors.Is(err, fabric.ErrNotAsked) {
				t.Errorf("declining a settled question gave %v", err)
			}
			err = job.Answer(ctx, event, struct{ Sure bool }{true})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if result := must(job.Wait(ctx))["w"]; string(result.Result) != `"true true"` {
		t.Errorf("got %+v", result)
	}
}

func TestEventsHaveLogsAndTimesAreUTC(t *testing.T) {
	server := mcp.NewServer(&mcp.Implementation{Name: "chatty"}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "log"}, func(ctx context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{}, nil, req.Session.Log(ctx, &mcp.LoggingMessageParams{Level: "warning", Data: "mind the gap"}) //nolint:staticcheck // deprecated, but servers still log
	})
	upstream := httptest.NewServer(testserver.Handler(server, true))
	t.Cleanup(upstream.Close)
	path := inventory(t)
	if err := os.WriteFile(path, fmt.Appendf(nil, "{name: w, services: {chatty: {url: %q}}}", upstream.URL), 0o600); err != nil {
		t.Fatal(err)
	}
	client := start(t, path)
	job := must(client.Submit(t.Context(), fabric.Job{Service: "chatty", Task: "log"}))
	result := must(job.Wait(t.Context()))["w"]
	times, kinds := []time.Time{result.Started, result.Completed}, []fabric.EventKind{}
	for event := range job.Events(t.Context()) {
		times, kinds = append(times, event.Time), append(kinds, event.Kind)
	}
	if want := []fabric.EventKind{fabric.EventStarted, fabric.EventLog, fabric.EventFinished}; fmt.Sprint(kinds) != fmt.Sprint(want) {
		t.Errorf("got %v", kinds)
	}
	for _, at := range times {
		if at.Location() != time.UTC {
			t.Errorf("%v is not in UTC", at)
		}
	}
}
