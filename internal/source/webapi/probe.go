package webapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/service"
)

const (
	dialTime = 2 * time.Second
	// probeEvery bounds how often those who ask for a status can make it connect.
	probeEvery = 2 * time.Second
	mostProbed = 8
)

// A prober finds out whether an API's servers take connections. It sends nothing.
type prober struct {
	addresses []string

	mu    sync.Mutex
	found service.Finding
	at    time.Time
}

// Calls notes a URL that the tools call, for [Service.Probe].
func (s *Toolset) Calls(address string) {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || len(s.addresses) == mostProbed {
		return
	}
	if proxy, err := http.ProxyFromEnvironment(&http.Request{URL: u}); err != nil || proxy != nil {
		return // only the proxy can reach it
	}
	if host := net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), u.Scheme)); !slices.Contains(s.addresses, host) {
		s.addresses = append(s.addresses, host)
	}
}

// Probe connects to the servers of an API that is ready.
func (s *Service) Probe(ctx context.Context) service.Finding {
	p := &s.prober
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.at) < probeEvery {
		return p.found
	}
	faults := make([]string, len(p.addresses))
	var dialing sync.WaitGroup
	for i, address := range p.addresses {
		dialing.Go(func() { faults[i] = connectionFault(context.WithoutCancel(ctx), address) }) // others get this finding too
	}
	dialing.Wait()
	p.found, p.at = service.Failing(slices.DeleteFunc(faults, func(fault string) bool { return fault == "" }), len(p.addresses)), time.Now()
	return p.found
}

func connectionFault(ctx context.Context, address string) string {
	conn, err := (&net.Dialer{Timeout: dialTime}).DialContext(ctx, "tcp", address)
	if err == nil {
		conn.Close()
		return ""
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err
	}
	return fmt.Sprintf("the API at %s cannot be reached (%v): start it, or correct its address", address, err)
}
