package e2e

import (
	"bufio"
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/toolfab/toolfab/internal/test/testserver"
)

const notesURI = "test://notes"

func TestSubscriptionEndsWhenAReloadRejectsItsUser(t *testing.T) {
	t.Parallel()
	for _, era := range []string{oldEra, newEra} {
		t.Run(era, func(t *testing.T) {
			t.Parallel()
			server, unsubscribed := notesServer()
			text := "services: {up: " + entryOf(t, testserver.Handler(server, false)) + "}\ngateway:\n  auth: {tokens: true}\n"
			g := serve(t, text)
			lines := g.agent(g.bearer("ann")...).subscribe(era)

			// heard announces updates until one arrives or the subscription ends.
			heard := func(mark string) bool {
				for deadline, tick := time.After(waitTimeout), time.Tick(20*time.Millisecond); ; {
					select {
					case <-tick:
						check(t, server.ResourceUpdated(t.Context(), &mcp.ResourceUpdatedNotificationParams{URI: notesURI, Meta: mcp.Meta{"mark": mark}}))
					case line := <-lines:
						if strings.Contains(line, mark) {
							return true
						}
					case <-unsubscribed:
						return false
					case <-deadline:
						t.Fatal("no update came, yet the gateway is still subscribed")
					}
				}
			}
			if !heard("before the reload") {
				t.Fatal("the subscription ended before the reload")
			}
			g.write(text + "  tools: {policy: [{users: [ann], action: reject}]}")
			check(t, g.Reload(t.Context()))
			if heard("after the reload") {
				t.Error("a rejected user got an update")
			}
		})
	}
}

// notesServer has one resource, and tells when its subscriber leaves.
func notesServer() (*mcp.Server, <-chan struct{}) {
	unsubscribed := make(chan struct{}, 16)
	server := mcp.NewServer(&mcp.Implementation{Name: "notes", Version: "1"}, &mcp.ServerOptions{
		SubscribeHandler: func(context.Context, *mcp.SubscribeRequest) error { return nil },
		UnsubscribeHandler: func(context.Context, *mcp.UnsubscribeRequest) error {
			unsubscribed <- struct{}{}
			return nil
		},
	})
	server.AddResource(&mcp.Resource{Name: "notes", URI: notesURI}, func(context.Context, *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		return new(mcp.ReadResourceResult), nil
	})
	return server, unsubscribed
}

// subscribe follows the notes, and returns the lines of the stream of notices.
func (a agent) subscribe(era string) <-chan string {
	if era == newEra {
		body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"subscriptions/listen","params":{"notifications":{"resourceSubscriptions":[%q]},%s}}`, notesURI, statelessMeta)
		return a.stream(http.MethodPost, body, "Mcp-Protocol-Version", newEra, "Mcp-Method", "subscriptions/listen")
	}
	session := []string{"Mcp-Session-Id", a.initialize(a.scope, a.headers...)}
	body := fmt.Sprintf(`{"jsonrpc":"2.0","id":1,"method":"resources/subscribe","params":{"uri":%q}}`, notesURI)
	a.expect("POST "+a.scope, body, http.StatusOK, `"result"`, append(session, a.headers...)...)
	return a.stream(http.MethodGet, "", session...)
}

// stream makes a request, and reads its response until the test ends.
func (a agent) stream(method, body string, headers ...string) <-chan string {
	ctx := a.t.Context()
	req, err := http.NewRequestWithContext(ctx, method, a.url+a.scope, strings.NewReader(body))
	check(a.t, err)
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}}
	headers = append(headers, a.headers...)
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	response, err := http.DefaultClient.Do(req)
	check(a.t, err)
	a.t.Cleanup(func() { response.Body.Close() })
	lines := make(chan string)
	go func() {
		for scanner := bufio.NewScanner(response.Body); scanner.Scan(); {
			select {
			case lines <- scanner.Text():
			case <-ctx.Done():
				return
			}
		}
	}()
	return lines
}
