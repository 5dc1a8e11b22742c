package broker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/toolfab/toolfab/internal/fabric/wire"
	"github.com/toolfab/toolfab/internal/inventory"
)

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
