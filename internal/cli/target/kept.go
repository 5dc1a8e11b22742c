package target

import (
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/toolfab/toolfab/internal/mcp"
)

func (t *Target) keeps(e Endpoint) bool { return e.Command != nil && t.options.KeepAlive > 0 }

func (t *Target) dialKept(ctx context.Context, e Endpoint) (KeeperConn, error) {
	return DialKeeper(ctx, KeeperSpec{
		Command: *e.Command, Capabilities: json.RawMessage(capabilities),
		Label: e.label, Stamp: e.stamp, Idle: t.options.KeepAlive, StartTimeout: e.StartTimeout,
	})
}

func (t *Target) connectKept(ctx context.Context, e Endpoint, config mcp.ClientConfig) (*mcp.Client, error) {
	conn, err := t.dialKept(ctx, e)
	if err != nil {
		return nil, err
	}
	config.Command, config.Pipe = nil, conn
	return mcp.Connect(ctx, config)
}

// relayKept copies bytes, since the keeper is a whole MCP server already.
func (t *Target) relayKept(ctx context.Context, e Endpoint, in io.Reader, out io.Writer) error {
	conn, err := t.dialKept(ctx, e)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	inputEnded := make(chan struct{})
	go func() {
		if _, err := io.Copy(conn, in); err == nil {
			close(inputEnded)
		}
		_ = conn.CloseWrite() // the keeper then finishes its answers and hangs up
	}()
	_, err = io.Copy(out, conn)
	select {
	case <-inputEnded:
		return err
	default:
		return errors.New("the kept server was stopped")
	}
}
