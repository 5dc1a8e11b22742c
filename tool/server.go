package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
	"github.com/toolfab/toolfab/internal/mcp/upstream"
	"github.com/toolfab/toolfab/internal/service"
)

// formsOnly is the client capability of answering [Question]s.
const formsOnly = `{"elicitation":{"form":{}}}`

// A Server says where an MCP server is. It has either a URL or a Command.
type Server struct {
	// Name prefixes the server's tools in a Manager.
	Name string

	// URL is an endpoint of Streamable HTTP, or of the older SSE transport.
	URL    string
	Header http.Header
	// Transport replaces the default one, for example to sign in.
	Transport http.RoundTripper

	// Command is a program and its arguments. No shell is involved.
	Command []string
	// Env holds KEY=value pairs to add to this process's environment.
	Env []string
	Dir string

	// Protocol fixes an MCP revision, such as 2025-11-25. If it is empty, the
	// newest that both sides know is used.
	Protocol string
	// Relay matters when the connection is itself served: clients then also get
	// the server's prompts, resources and logs, and every kind of its questions.
	Relay bool
}

// A Connection is an MCP server as an [App]. It is safe for concurrent use.
type Connection struct {
	name     string
	relays   bool
	upstream *upstream.Service
	changes  service.Signal

	updating sync.Mutex
	catalog  atomic.Pointer[service.Catalog] // the last that the server gave
}

// Connect starts or reaches an MCP server of any protocol revision, and lists
// its tools. The context bounds only that. The caller must Close the connection.
//
// Until then it follows changes to the list, and connects again or restarts the
// process, with backoff, logging each failure to [slog.Default]. A call that the
// failure cut short is not repeated. The next waits for the new connection, or
// fails if that could not be made.
func Connect(ctx context.Context, s Server) (*Connection, error) {
	if err := service.CheckName(s.Name); err != nil {
		return nil, fmt.Errorf("server: %w", err)
	}
	if (s.URL == "") == (len(s.Command) == 0) {
		return nil, fmt.Errorf("server %s: give either a URL or a Command", s.Name)
	}
	c := &Connection{name: s.Name, relays: s.Relay}
	refused := make(chan error, 1)
	config := upstream.Config{Client: s.clientConfig(), ToolsOnly: !s.Relay, QuoteStderr: true, Failed: func(err error) {
		if c.catalog.Load() != nil {
			slog.Warn("an MCP server failed, and will be tried again", "server", s.Name, "error", err)
		} else if len(refused) == 0 {
			refused <- err
		}
	}}
	if deadline, ok := ctx.Deadline(); ok {
		config.StartTimeout = max(time.Until(deadline), 2*time.Minute)
	}
	c.upstream = upstream.Start(config)
	c.upstream.Watch(c.update) // for as long as it runs
	err := service.Started(ctx, c.upstream)
	c.update()
	if err == nil && c.catalog.Load() == nil {
		err = <-refused
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("server %s: %w", s.Name, err), c.Close())
	}
	return c, nil
}

func (s *Server) clientConfig() mcp.ClientConfig {
	config := mcp.ClientConfig{URL: s.URL, Header: s.Header.Clone(), Protocol: s.Protocol}
	if !s.Relay {
		config.Capabilities = json.RawMessage(formsOnly)
	}
	if len(s.Command) > 0 {
		config.Command = &proc.Command{Path: s.Command[0], Args: slices.Clone(s.Command[1:]), Env: append(os.Environ(), s.Env...), Dir: s.Dir}
	}
	if s.Transport != nil {
		config.Transport = func(http.RoundTripper) http.RoundTripper { return s.Transport }
	}
	return config
}

// update takes the server's new lists. While it is down the old ones stay, so
// that a call says what is wrong.
func (c *Connection) update() {
	c.updating.Lock()
	catalog := c.upstream.Catalog()
	var old *service.Catalog
	if catalog.State == service.Ready {
		old = c.catalog.Swap(catalog)
	}
	c.updating.Unlock()
	if old != nil && old != catalog {
		c.changes.Fire()
	}
}

func (c *Connection) tool(spec *service.Tool) *Tool {
	p := &parts{spec: *spec, run: func(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
		return c.call(ctx, spec.Name, req, ask)
	}}
	p.guarded = p.run
	if c.relays {
		p.relay = func(ctx context.Context, req *service.Request) (*service.Reply, error) {
			req = new(*req)
			req.Name = spec.Name
			return c.upstream.Handle(ctx, req)
		}
	}
	return &Tool{p}
}

func (c *Connection) call(ctx context.Context, name string, from *service.Request, ask service.Ask) (*service.Reply, error) {
	req := &service.Request{Method: service.CallTool, Name: name, Caller: from.Caller, Sink: from.Sink}
	var args rawjson.Object
	if err := args.UnmarshalJSON(from.Args); err != nil {
		return badArguments(from.Name, err), nil
	}
	req.Args = args.JSON()
	if req.Sink != nil {
		req.Meta = rawjson.Object{{Name: "progressToken", Value: json.RawMessage("1")}}
	}
	switch {
	case ask == nil:
		ask = service.Decline
	case c.relays && from.Door.MCP:
		req.Capabilities, req.LogLevel = from.Capabilities, from.LogLevel
	default:
		req.Capabilities = json.RawMessage(formsOnly)
	}
	return service.Converse(ctx, c.upstream.Handle, req, func(ctx context.Context, q service.Question) (json.RawMessage, error) {
		answer, err := ask(ctx, q)
		if errors.Is(err, service.ErrCannotAsk) {
			return service.Decline(ctx, q)
		}
		return answer, err
	})
}

// Name returns the name that the [Server] had.
func (c *Connection) Name() string { return c.name }

// ListTools returns the tools that the server listed last.
func (c *Connection) ListTools() []*Tool {
	specs := c.catalog.Load().Tools
	tools := make([]*Tool, len(specs))
	for i, spec := range specs {
		tools[i] = c.tool(spec)
	}
	return tools
}

// Watch calls changed, which must not block, after the server has been listed
// anew, until stop is called. A [Manager] and package server do that themselves.
func (c *Connection) Watch(changed func()) (stop func()) { return c.changes.Watch(changed) }

// Instructions returns what the server says of using its tools, or "".
func (c *Connection) Instructions() string { return c.catalog.Load().Instructions }

// Close ends the connection, and the server's process if Connect started it.
func (c *Connection) Close() error { return c.upstream.Close() }
