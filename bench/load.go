package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// An era is the revision that the load speaks.
type era string

const (
	stateless era = "2026-07-28"
	session   era = "2025-11-25"
)

// A work is one kind of request, from a number of callers.
type work struct {
	title     string
	callers   int
	megabytes int // of a structured result
	tools     int // in a list; with neither, the work is a small call
}

// A caller is one MCP client, written to cost little beside any contender.
type caller struct {
	http    *http.Client
	to      *contender
	era     era
	session string
	id      int
	reply   bytes.Buffer
}

func (c *caller) post(ctx context.Context, method, name, params string) (*http.Response, error) {
	c.id++
	if c.era == stateless {
		if params != "" {
			params += ","
		}
		params += `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","io.modelcontextprotocol/clientCapabilities":{},` +
			`"io.modelcontextprotocol/clientInfo":{"name":"bench","version":"1"}}`
	}
	id := `"id":` + strconv.Itoa(c.id) + ","
	if method == "notifications/initialized" {
		id = ""
	}
	body := []byte(`{"jsonrpc":"2.0",` + id + `"method":"` + method + `","params":{` + params + "}}")
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.to.url, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"}, "Mcp-Protocol-Version": {string(c.era)}}
	if c.to.bearer != "" {
		req.Header["Authorization"] = []string{"Bearer " + c.to.bearer}
	}
	if c.session != "" {
		req.Header["Mcp-Session-Id"] = []string{c.session}
	}
	if c.era == stateless {
		req.Header["Mcp-Method"] = []string{method}
		if name != "" {
			req.Header["Mcp-Name"] = []string{name}
		}
	}
	return c.http.Do(req)
}

func (c *caller) send(ctx context.Context, method, name, params string) error {
	resp, err := c.post(ctx, method, name, params)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	c.reply.Reset()
	if _, err := c.reply.ReadFrom(resp.Body); err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return errors.Join(err, fmt.Errorf("%s: status %d: %.200s", method, resp.StatusCode, c.reply.Bytes()))
	}
	if method == "initialize" {
		c.session = resp.Header.Get("Mcp-Session-Id")
	}
	return nil
}

func (c *caller) begin(ctx context.Context) error {
	if c.era == stateless {
		return nil
	}
	if err := c.send(ctx, "initialize", "", `"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}`); err != nil {
		return err
	}
	return c.send(ctx, "notifications/initialized", "", "")
}

// do makes one request and checks that the reply is this request's, and whole.
func (c *caller) do(ctx context.Context, w work) error {
	switch {
	case w.tools > 0:
		return c.list(ctx, w.tools)
	case w.megabytes > 0:
		return c.call(ctx, "report", `"megabytes":`+strconv.Itoa(w.megabytes), "GigabitEthernet", recordsIn(w.megabytes))
	}
	nonce := "nonce-" + strconv.Itoa(c.id)
	return c.call(ctx, "echo", `"text":"`+nonce+`"`, nonce, 1)
}

func (c *caller) call(ctx context.Context, tool, args, want string, times int) error {
	name := c.to.prefix + tool
	if err := c.send(ctx, "tools/call", name, `"name":"`+name+`","arguments":{`+args+"}"); err != nil {
		return err
	}
	if reply := c.reply.Bytes(); bytes.Count(reply, []byte(want)) < times || bytes.Contains(reply[max(0, len(reply)-200):], []byte(`"isError":true`)) {
		return fmt.Errorf("wrong reply from %s: %.300s", c.to.name, reply)
	}
	return nil
}

func (c *caller) list(ctx context.Context, want int) error {
	for params, got := "", 0; ; {
		if err := c.send(ctx, "tools/list", "", params); err != nil {
			return err
		}
		got += bytes.Count(c.reply.Bytes(), []byte("Schema"))
		if got >= want {
			return nil
		}
		// It stands at one end, and a search of the whole page would cost more than serving it.
		reply, edge := c.reply.Bytes(), min(c.reply.Len(), 1<<10)
		cursor := after(slices.Concat(reply[:edge], reply[len(reply)-edge:]), "nextCursor")
		if len(cursor) == 0 {
			return fmt.Errorf("%s listed %d tools of %d", c.to.name, got, want)
		}
		params = `"cursor":` + string(cursor)
	}
}

// A turn is the outcome of one spell of load.
type turn struct {
	rate      float64 // replies a second
	latencies []time.Duration
}

// load runs a work for a while, after one request from each caller to warm up.
func load(ctx context.Context, to *contender, e era, w work, length time.Duration) (turn, error) {
	client := &http.Client{Transport: pooledTransport(), Timeout: 2 * time.Minute}
	defer client.CloseIdleConnections()
	callers, errs := make([]*caller, w.callers), make([]error, w.callers)
	latencies := make([][]time.Duration, w.callers)
	each := func(f func(i int) error) error {
		var all sync.WaitGroup
		for i := range callers {
			all.Go(func() { errs[i] = f(i) })
		}
		all.Wait()
		for _, err := range errs {
			if err != nil {
				return err
			}
		}
		return nil
	}
	if err := each(func(i int) error {
		callers[i] = &caller{http: client, to: to, era: e, id: (i + 1) * 10_000_000}
		if err := callers[i].begin(ctx); err != nil {
			return err
		}
		return callers[i].do(ctx, w)
	}); err != nil {
		return turn{}, err
	}
	began := time.Now()
	err := each(func(i int) error {
		for sent := time.Now(); sent.Sub(began) < length; sent = time.Now() {
			if err := callers[i].do(ctx, w); err != nil {
				return err
			}
			latencies[i] = append(latencies[i], time.Since(sent))
		}
		return nil
	})
	all := slices.Concat(latencies...)
	return turn{float64(len(all)) / time.Since(began).Seconds(), all}, err
}
