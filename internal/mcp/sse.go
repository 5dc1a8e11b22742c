package mcp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

// sse is the transport of revision 2024-11-05: one stream from the server,
// whose first event says where to post.
type sse struct {
	*endpoint
	postTo *url.URL
}

func (c *Client) openSSE(ctx context.Context) error {
	e, err := newEndpoint(&c.config)
	if err != nil {
		return err
	}
	t := &sse{endpoint: e}
	c.transport = t
	defer context.AfterFunc(ctx, func() { c.end(context.Cause(ctx)) })()
	resp, err := e.doWithRetry(c.life, http.MethodGet, e.url, http.Header{"Accept": {"text/event-stream"}}, nil, true)
	if err != nil {
		return err
	}
	context.AfterFunc(c.life, func() { resp.Body.Close() })
	if !isEventStream(resp) {
		return e.statusError(resp, nil)
	}
	silence := fmt.Errorf("%s opened a stream but named no endpoint: it may not be an SSE server", shown(e.url))
	defer time.AfterFunc(10*time.Second, func() { c.end(silence) }).Stop()
	events := NewEventReader(resp.Body, c.config.MaxResult)
	kind, data, err := events.Next()
	if err != nil || kind != "endpoint" {
		return silence
	}
	if t.postTo, err = e.url.Parse(strings.TrimSpace(string(data))); err != nil || !e.owns(t.postTo) {
		return fmt.Errorf("%s names an endpoint on another origin, where credentials must not follow", shown(e.url))
	}
	c.spawn(func() {
		c.end(service.Errorf(service.CodeOutcomeUnknown, "lost the stream from %s: %v", shown(e.url), c.readSSE(events)))
	})
	return nil
}

func (c *Client) readSSE(events *EventReader) error {
	for {
		_, data, err := events.Next()
		if _, long := errors.AsType[*TooLongError](err); long {
			return c.tooLarge()
		}
		if err != nil {
			return err
		}
		c.receiveText(data, nil)
	}
}

func (t *sse) send(ctx context.Context, m *Message, _ *exchange) error {
	resp, err := t.deliver(ctx, t.postTo, http.Header{}, m)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(io.LimitReader(resp.Body, longestQuote+1))
	if resp.StatusCode/100 != 2 {
		return t.statusError(resp, body)
	}
	return nil
}

func (t *sse) close() { t.disconnect() }
