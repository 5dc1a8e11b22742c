package gateway

import (
	"crypto/tls"
	"log/slog"
	"sync"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
)

// A certificate follows its files, so that a renewal needs no restart.
type certificate struct {
	files inventory.KeyPair
	log   *slog.Logger

	mu      sync.Mutex
	stamp   string // of the files when they were last tried
	current *tls.Certificate
}

func (c *certificate) get(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refresh(); err != nil {
		c.log.Warn("gateway.tls has changed and does not load, so the old certificate still serves", "error", err)
	}
	return c.current, nil
}

func (c *certificate) refresh() error {
	stamp := textfile.Stamp(c.files.Cert, c.files.Key)
	if c.current != nil && stamp == c.stamp {
		return nil
	}
	c.stamp = stamp
	cert, err := tls.LoadX509KeyPair(c.files.Cert, c.files.Key)
	if err == nil {
		c.current = &cert
	}
	return err
}
