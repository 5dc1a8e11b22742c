package tool

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/mcp"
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
}

// A Connection is an MCP server as an [App]. It is safe for concurrent use.
type Connection struct {
	name   string
	client *mcp.Client
	tools  []*Tool
}

// Connect starts or reaches an MCP server of any protocol revision, and lists
// its tools. The context bounds only that. The caller must Close the
// connection, which neither reconnects nor follows changes to the list.
func Connect(ctx context.Context, s Server) (*Connection, error) {
	if err := service.CheckName(s.Name); err != nil {
		return nil, fmt.Errorf("server: %w", err)
	}
	if (s.URL == "") == (len(s.Command) == 0) {
		return nil, fmt.Errorf("server %s: give either a URL or a Command", s.Name)
	}
	config := mcp.ClientConfig{URL: s.URL, Header: s.Header, Capabilities: json.RawMessage(formsOnly)}
	if len(s.Command) > 0 {
		config.Command = &proc.Command{Path: s.Command[0], Args: s.Command[1:], Env: append(os.Environ(), s.Env...), Dir: s.Dir}
	}
	if s.Transport != nil {
		config.Transport = func(http.RoundTripper) http.RoundTripper { return s.Transport }
	}
	client, err := mcp.Connect(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("server %s: %w", s.Name, err)
	}
	specs, err := client.Tools(ctx)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("server %s: %w", s.Name, err), client.Close())
	}
	c := &Connection{name: s.Name, client: client}
	for _, spec := range specs {
		c.tools = append(c.tools, wrap(&service.GoTool{Spec: spec, Run: func(ctx context.Context, req *service.Request, ask service.Ask) (*service.Reply, error) {
			return c.call(ctx, spec.Name, req, ask)
		}}))
	}
	return c, nil
}

func (c *Connection) call(ctx context.Context, name string, from *service.Request, ask service.Ask) (*service.Reply, error) {
	req := &service.Request{Method: service.CallTool, Name: name, Sink: from.Sink}
	var args rawjson.Object
	if err := args.UnmarshalJSON(from.Args); err != nil {
		return service.Refuse(service.BadArguments, "invalid arguments for %s: %v", from.Name, err), nil
	}
	req.Args = args.JSON()
	if req.Sink != nil {
		req.Meta = rawjson.Object{{Name: "progressToken", Value: json.RawMessage("1")}}
	}
	if ask == nil {
		ask = service.Decline
	} else {
		req.Capabilities = json.RawMessage(formsOnly)
	}
	round := func(ctx context.Context, req *service.Request) (*service.Reply, error) {
		return c.client.Call(ctx, req, ask)
	}
	return service.Converse(ctx, round, req, ask)
}

// Name returns the name that the [Server] had.
func (c *Connection) Name() string { return c.name }

// ListTools returns the tools that the server had when it was connected.
func (c *Connection) ListTools() []*Tool { return slices.Clone(c.tools) }

// Instructions returns what the server says of using its tools, or "".
func (c *Connection) Instructions() string { return c.client.Info().Instructions }

// Close ends the connection, and the server's process if Connect started it.
func (c *Connection) Close() error { return c.client.Close() }
