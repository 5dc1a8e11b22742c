// Package broker connects a process to NATS: to the server that an inventory
// names, or else to one embedded in whichever process holds the state folder.
package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/inventory"
)

const openTimeout = 30 * time.Second

// A Broker is a connection that reconnects by itself, and perhaps the server behind it.
type Broker struct {
	conn      *nats.Conn
	js        jetstream.JetStream
	clustered bool
	replicas  int     // of each store
	folder    *folder // nil with an external server
}

// Open connects to the inventory's broker. With no broker.url it joins the
// process that holds the state folder, or becomes that process, and does the
// same again whenever the holder exits. The context bounds only the opening.
func Open(ctx context.Context, inv *inventory.Inventory, log *slog.Logger) (*Broker, error) {
	if err := Check(inv.Broker); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	b := &Broker{replicas: 1}
	var err error
	if len(inv.Broker.URL) > 0 {
		b.conn, err = dialExternal(ctx, inv.Broker, options(log))
	} else if b.folder, err = openFolder(inv, log); err == nil {
		b.conn, err = b.folder.connect(ctx, options(log))
	}
	if domain := inv.Broker.Domain; err == nil && domain != "" {
		b.js, err = jetstream.NewWithDomain(b.conn, domain)
	} else if err == nil {
		b.js, err = jetstream.New(b.conn)
	}
	if err != nil {
		return nil, errors.Join(err, b.Close())
	}
	// Read now, since a connection that is down cannot tell. Another domain may be a cluster too.
	b.clustered = b.conn.ConnectedClusterName() != "" || inv.Broker.Domain != ""
	if b.clustered {
		b.replicas = cmp.Or(inv.Broker.Replicas, 3)
	}
	return b, nil
}

func options(log *slog.Logger) []nats.Option {
	return append(wire.Persistence(),
		nats.NoCallbacksAfterClientClose(),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { log.Warn("lost the broker; reconnecting", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { log.Info("reconnected to the broker") }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			level := slog.LevelWarn
			if errors.Is(err, nats.ErrPermissionViolation) {
				level = slog.LevelDebug // the code that was refused reports a better error
			}
			log.Log(context.Background(), level, "the broker reports an error", "error", err)
		}),
	)
}

// Conn returns the connection, which stays the same across reconnections.
func (b *Broker) Conn() *nats.Conn { return b.conn }

// JetStream returns the broker's stores.
func (b *Broker) JetStream() jetstream.JetStream { return b.js }

// Replicated reports whether each store has several copies.
func (b *Broker) Replicated() bool { return b.replicas > 1 }

// Embedded reports whether the server runs in this process just now.
func (b *Broker) Embedded() bool { return b.folder != nil && b.folder.holds() }

// StoreFailure says why a store of the embedded server has stopped, until that
// is repaired. It is nil if the server is not in this process.
func (b *Broker) StoreFailure() error {
	if b.folder != nil {
		if s := b.folder.server.Load(); s != nil {
			return s.failure()
		}
	}
	return nil
}

// Close disconnects, stops an embedded server and frees the state folder.
func (b *Broker) Close() error {
	if b.folder != nil {
		b.folder.retire()
	}
	if b.conn != nil {
		if b.conn.IsConnected() {
			_ = b.conn.FlushTimeout(time.Second) // if it fails, the last messages are lost as in a crash
		}
		b.conn.Close()
	}
	if b.folder != nil {
		return b.folder.close()
	}
	return nil
}

// Check refuses settings that contradict each other or would give a credential more access than meant.
func Check(c inventory.Broker) error {
	external := len(c.URL) > 0
	switch {
	case external && (c.Listen != "" || len(c.Workers) > 0 || c.Sync):
		return errors.New("broker.listen, broker.workers and broker.sync set up an embedded broker: remove them, or remove broker.url")
	case c.Replicas < 0 || c.Replicas > 5:
		return errors.New("broker.replicas must be between 1 and 5")
	case !external && c.Domain != "":
		return errors.New("broker.domain names the JetStream domain of another server: set broker.url too")
	case strings.ContainsAny(c.Domain, ".*> \t\r\n"):
		return errors.New("broker.domain is one word, with no dot, wildcard or space")
	case !external && c.Credentials != "":
		return errors.New("broker.credentials signs in to another server: set broker.url too")
	case !external && c.TLS != nil && (c.TLS.Cert == "" || c.TLS.Key == "" || c.TLS.CA != ""):
		return errors.New("broker.tls of an embedded broker takes cert and key: ca belongs with broker.url")
	}
	names, tokens := map[string]bool{}, map[string]bool{c.Token: true}
	for i, w := range c.Workers {
		switch {
		case w.Name == "" || w.Token == "" || len(w.Services) == 0:
			return fmt.Errorf("broker.workers[%d] needs a name, a token and services", i)
		case names[w.Name]:
			return fmt.Errorf("broker.workers names %q twice", w.Name)
		case tokens[w.Token]:
			return fmt.Errorf("broker.workers: %q shares its token with another credential: give it one of its own", w.Name)
		}
		names[w.Name], tokens[w.Token] = true, true
	}
	return nil
}

// ErrUnreachable means that no server answered at broker.url.
var ErrUnreachable = errors.New("cannot reach the broker")

func dialExternal(ctx context.Context, c inventory.Broker, opts []nats.Option) (*nats.Conn, error) {
	hosts, err := hostsOf(c.URL)
	if err != nil {
		return nil, err
	}
	if c.Token != "" {
		opts = append(opts, nats.Token(c.Token))
	}
	if c.Credentials != "" {
		opts = append(opts, nats.UserCredentials(c.Credentials))
	}
	if c.TLS != nil {
		opts = append(opts, nats.Secure())
		if c.TLS.CA != "" {
			opts = append(opts, nats.RootCAs(c.TLS.CA))
		}
		if c.TLS.Cert != "" {
			opts = append(opts, nats.ClientCert(c.TLS.Cert, c.TLS.Key))
		}
	}
	conn, err := wire.Dial(ctx, strings.Join(c.URL, ","), opts...)
	switch op, _ := errors.AsType[*net.OpError](err); {
	case err == nil:
		return conn, nil
	case errors.Is(err, nats.ErrAuthorization):
		return nil, fmt.Errorf("the broker at %s refused the credential: check broker.token or broker.credentials", hosts)
	case errors.Is(err, nats.ErrNoServers), errors.Is(err, context.DeadlineExceeded) && op == nil:
		return nil, fmt.Errorf("%w at %s: check broker.url, and that it is running", ErrUnreachable, hosts)
	case op != nil && op.Op == "dial": // NATS returns ErrNoServers only for Unix's "connection refused"
		return nil, fmt.Errorf("%w at %s (%w): check broker.url, and that it is running", ErrUnreachable, hosts, op.Err)
	}
	return nil, fmt.Errorf("connecting to the broker at %s: %w", hosts, err)
}

// hostsOf names servers without the passwords that their URLs may hold.
func hostsOf(urls []string) (string, error) {
	var hosts []string
	for raw := range strings.SplitSeq(strings.Join(urls, ","), ",") {
		raw = strings.TrimSpace(raw)
		if !strings.Contains(raw, "://") {
			raw = "nats://" + raw
		}
		u, err := url.Parse(raw)
		if err != nil || u.Host == "" {
			return "", errors.New("broker.url must look like nats://host:4222")
		}
		hosts = append(hosts, u.Host)
	}
	return strings.Join(hosts, ", "), nil
}
