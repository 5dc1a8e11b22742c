package mcp

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/toolfab/toolfab/internal/base/limit"
	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A ClientConfig says where a server is. It has one of Command, URL and Pipe.
type ClientConfig struct {
	Command *proc.Command
	// Pipe carries messages as stdio would. The client closes it.
	Pipe io.ReadWriteCloser

	URL string
	// SSE goes straight to the older transport, which is otherwise a fallback.
	SSE    bool
	Header http.Header
	// TLS, if set, has the client's certificate and the authorities to trust.
	TLS *tls.Config
	// Shared marks a connection of several users, which keeps no cookie that comes with a caller's answer.
	Shared bool
	// Transport may wrap the HTTP transport, to sign in. It sees requests to
	// the server's own origin only.
	Transport func(http.RoundTripper) http.RoundTripper

	// Protocol fixes an MCP revision. If empty, the newest shared one is used.
	Protocol string
	// Capabilities are declared to a session-era server, once for all calls.
	// A stateless server gets those of each request instead.
	Capabilities json.RawMessage

	// MaxResult bounds one message, and MaxItems one list. Zero means the default.
	MaxResult, MaxItems int
	// Hits, which may be nil, is told of a list that is too long.
	Hits *limit.Hits
	// Changed, which must not block, is called when a list has changed.
	Changed func()
	// Warn is called for a fault that drops only one item of a list.
	Warn func(error)
	// Output, if set, gets the last that a process printed, as it ends: its
	// stderr, or else what was not MCP on its stdout. Errors then quote neither.
	Output func(string)

	noProbe bool // goes straight to the handshake
}

// ServerInfo is what a server says of itself.
type ServerInfo struct {
	Protocol     string
	Capabilities rawjson.Object
	Server       rawjson.Object
	Instructions string
}

// A Client is a connection to one server. It is safe for concurrent use.
type Client struct {
	config    ClientConfig
	identity  json.RawMessage
	transport transport
	info      atomic.Pointer[ServerInfo]
	calls     callTable

	life    context.Context // ends with the connection, and its cause says why
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	spawnMu sync.RWMutex
	// lastOutput quotes what a process printed. It is set once the workers have ended.
	lastOutput string

	answering chan struct{}                      // a slot for each of the server's open requests
	params    atomic.Pointer[map[string][]Param] // by tool, from the last list
	taskOnly  atomic.Pointer[map[string]bool]    // likewise, in the session era
	logging   atomic.Bool                        // whether the session was asked for logs
	resources subscriptions
}

// A transport carries messages to the server, and the server's to Client.receive.
type transport interface {
	// send may keep receiving the messages about a request until its response.
	// x is nil for a message that is no request.
	send(ctx context.Context, m *Message, x *exchange) error
	close()
}

// errClosed is the error of a client after Close.
var errClosed = &service.Error{Code: service.CodeOutcomeUnknown, Message: "the connection to the server was closed"}

// Connect starts or reaches a server and agrees a revision with it. The
// context bounds only that. The caller must Close the client.
func Connect(ctx context.Context, config ClientConfig) (*Client, error) {
	config.MaxResult = cmp.Or(config.MaxResult, 64<<20)
	config.MaxItems = cmp.Or(config.MaxItems, defaultMaxItems)
	if config.Capabilities == nil {
		config.Capabilities = json.RawMessage("{}")
	}
	c, err := connect(ctx, config)
	if errors.Is(err, errProbeKilled) && config.Command != nil {
		config.noProbe = true
		return connect(ctx, config)
	}
	if status, ok := errors.AsType[*StatusError](err); ok && !config.SSE && status.maybeSSE() {
		config.SSE = true
		if c, err := connect(ctx, config); err == nil || NeedsSignIn(err) {
			return c, err
		}
	}
	return c, err
}

func connect(ctx context.Context, config ClientConfig) (c *Client, err error) {
	c = &Client{config: config, identity: Implementation(), answering: make(chan struct{}, maxOpenQuestions)}
	c.info.Store(&ServerInfo{})
	c.life, c.end = context.WithCancelCause(context.Background())
	switch {
	case config.Command != nil:
		err = c.startProcess()
	case config.Pipe != nil:
		c.openPipe()
	case config.SSE:
		err = c.openSSE(ctx)
	default:
		err = c.openStreamable()
	}
	if err == nil {
		err = c.negotiate(ctx)
	}
	if err != nil {
		c.Close()
		if ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
			err = fmt.Errorf("%w%s", err, c.lastOutput) // the process may be waiting for input
		}
		return nil, err
	}
	return c, nil
}

// Info returns what the server said of itself.
func (c *Client) Info() ServerInfo { return *c.info.Load() }

func (c *Client) stateless() bool { return c.info.Load().Protocol == Stateless }

// Done is closed when the connection is lost or closed.
func (c *Client) Done() <-chan struct{} { return c.life.Done() }

// Err says why the connection ended, or is nil while it lasts.
func (c *Client) Err() error { return context.Cause(c.life) }

// Close ends the connection, and the server's process if it was started here.
func (c *Client) Close() error {
	c.spawnMu.Lock()
	c.end(errClosed)
	c.spawnMu.Unlock()
	if c.transport != nil {
		c.transport.close()
	}
	c.workers.Wait()
	return nil
}

// spawn runs f in a goroutine that Close waits for, unless the connection is over.
func (c *Client) spawn(f func()) bool {
	c.spawnMu.RLock()
	defer c.spawnMu.RUnlock()
	if c.life.Err() != nil {
		return false
	}
	c.workers.Go(f)
	return true
}

func (c *Client) warn(err error) {
	if c.config.Warn != nil {
		c.config.Warn(err)
	}
}

func (c *Client) changed() {
	if c.info.Load().Capabilities.Get("tasks") != nil {
		c.taskOnly.Store(nil)
	}
	if c.config.Changed != nil {
		c.config.Changed()
	}
}

func (c *Client) tooLarge() *service.Error {
	return service.Exceeded("limits.result", service.CodeInternal, "the server's reply is larger than %d bytes (limits.result)", c.config.MaxResult)
}
