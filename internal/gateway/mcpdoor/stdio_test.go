package mcpdoor_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/gateway/mcpdoor"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/service"
)

// A scripted service has the tool "t", and answers as its test says.
type scripted struct {
	service.Offer
	handle service.Handler
}

func (s *scripted) Handle(ctx context.Context, req *service.Request) (*service.Reply, error) {
	return s.handle(ctx, req)
}

// A client speaks to a door over stdio, which takes two requests at once.
type client struct {
	t     *testing.T
	in    io.Writer
	lines chan string
}

func converse(t *testing.T, handle service.Handler, talk func(*client)) {
	synctest.Test(t, func(t *testing.T) {
		s, services := &scripted{handle: handle}, &service.Set{}
		s.Publish(&service.Catalog{State: service.Ready, Subscribes: true, Tools: []*service.Tool{service.NewTool(service.Definition{Name: "t"})}})
		services.Put("s", s)
		limits := limit.DefaultDoor()
		limits.Calls = 2
		door := mcpdoor.New(publish.New(publish.Config{Services: services, MaxCalls: limits.Calls + 1}), limits)
		defer door.Close()

		requests, in := io.Pipe()
		responses, out := io.Pipe()
		c := &client{t, in, make(chan string)}
		go func() { out.CloseWithError(door.ServeStdio(t.Context(), requests, out, "s", service.Caller{})) }()
		go func() {
			defer close(c.lines)
			for lines := bufio.NewScanner(responses); lines.Scan(); {
				c.lines <- lines.Text()
			}
		}()
		talk(c)
		in.Close()
		for line := range c.lines {
			t.Errorf("also got %s", line)
		}
	})
}

func (c *client) say(line string) {
	fmt.Fprintln(c.in, line)
	synctest.Wait()
}

// request sends a stateless request, whose params end in a comma.
func (c *client) request(id int, method, params string) {
	c.say(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":%q,"params":{%s"_meta":{"progressToken":1,`+
		`"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{}}}}`, id, method, params))
}

// expect reads a line for each text.
func (c *client) expect(texts ...string) {
	c.t.Helper()
	for _, want := range texts {
		if line := <-c.lines; !strings.Contains(line, want) {
			c.t.Errorf("got %s, want %s", line, want)
		}
	}
}

const followOne = `"notifications":{"resourceSubscriptions":["a://b"]},`

func TestUpdateThatOvertakesTheAcknowledgementFollowsIt(t *testing.T) {
	converse(t, func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		req.Notify(service.Notice{Method: service.ResourceUpdated})
		req.Notify(service.Notice{Method: service.Subscribed})
		<-ctx.Done()
		return nil, ctx.Err()
	}, func(c *client) {
		c.request(1, "subscriptions/listen", followOne)
		c.expect(service.Subscribed, service.ResourceUpdated)
	})
}

func TestSubscriptionOutlastsARestartAndReportsWhatItMayHaveMissed(t *testing.T) {
	converse(t, func(_ context.Context, req *service.Request) (*service.Reply, error) {
		req.Notify(service.Notice{Method: service.Subscribed})
		return nil, io.EOF
	}, func(c *client) {
		c.request(1, "subscriptions/listen", followOne)
		c.expect(`"resourceSubscriptions":["a://b"]`, `"uri":"a://b"`, `"uri":"a://b"`)
	})
}

func TestNothingFollowsACancellationOrAnAnswer(t *testing.T) {
	converse(t, func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		if req.Args == nil {
			<-ctx.Done()
			req.Notify(service.NewProgress(1, 0, "cleaning up"))
		} else {
			time.AfterFunc(time.Second, func() { req.Notify(service.NewProgress(1, 0, "late")) })
		}
		return service.Text("done"), nil
	}, func(c *client) {
		c.request(1, "tools/call", `"name":"t",`)
		c.say(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`)
		c.request(2, "tools/call", `"name":"t","arguments":{},`)
		c.expect(`"id":2,"result"`)
		time.Sleep(time.Minute) // on the bubble's clock
	})
}

func TestResponsesThatWaitToBeReadCountAsOpen(t *testing.T) {
	converse(t, func(context.Context, *service.Request) (*service.Reply, error) {
		return service.Text("done"), nil
	}, func(c *client) {
		for id := range 4 { // the client takes in one response unread
			c.request(id, "tools/call", `"name":"t",`)
		}
		c.expect("done", "done", "done", "limits.calls")
	})
}

func TestCachingHintIsNeverNegative(t *testing.T) {
	converse(t, func(context.Context, *service.Request) (*service.Reply, error) {
		return &service.Reply{Result: rawjson.Object{{Name: "ttlMs", Value: []byte("-5")}}}, nil
	}, func(c *client) {
		c.request(1, "resources/read", `"uri":"a://b",`)
		c.expect(`"ttlMs":0`)
	})
}

func TestBatchOverStdio(t *testing.T) {
	const batch = `[{"jsonrpc":"2.0","method":"notifications/initialized"}, 7, {"jsonrpc":"2.0","id":1,"method":"ping"}]`
	for revision, wants := range map[string][]string{"2025-03-26": {"-32600", `"id":1,"result"`}, "2025-06-18": {"one message at a time"}} {
		converse(t, nil, func(c *client) {
			c.say(`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"` + revision + `"}}`)
			c.expect(revision)
			c.say(batch)
			c.expect(wants...)
		})
	}
}

func TestPanicFailsOnlyItsOwnRequest(t *testing.T) {
	converse(t, func(context.Context, *service.Request) (*service.Reply, error) { panic("a fault") }, func(c *client) {
		for id := range 3 { // more than may be open at once
			c.request(id, "tools/call", `"name":"t",`)
			c.expect("the request crashed")
		}
		c.request(3, "tools/list", "")
		c.expect(`"name":"t"`)
	})
}
