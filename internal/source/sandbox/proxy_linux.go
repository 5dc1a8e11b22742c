package sandbox

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/toolfab/toolfab/internal/base/hostrule"
)

// The bounds of one program's proxy.
const (
	mostConnections = 128
	mostHeader      = 64 << 10
	mostReports     = 100 // in each reportPeriod
	reportPeriod    = time.Minute
	headerTime      = 30 * time.Second
	dialTime        = 10 * time.Second
)

// A proxy is a sandbox's way to the listed hosts. It takes CONNECT, and plain HTTP requests.
type proxy struct {
	hosts   hostrule.List
	resolve func(ctx context.Context, network, host string) ([]netip.Addr, error)
	dial    func(ctx context.Context, network, address string) (net.Conn, error)

	mu      sync.Mutex
	stderr  io.Writer
	reports int
	since   time.Time
}

// A refusal is an error that the list caused, and not the network.
type refusal struct{ error }

func newProxy(hosts hostrule.List, stderr io.Writer) *proxy {
	return &proxy{hosts: hosts, stderr: stderr, resolve: net.DefaultResolver.LookupNetIP, dial: (&net.Dialer{Timeout: dialTime}).DialContext}
}

// serve returns once the context has ended, and each connection with it.
func (p *proxy) serve(ctx context.Context, listener net.Listener) {
	var open sync.WaitGroup
	defer open.Wait()
	context.AfterFunc(ctx, func() { listener.Close() })
	slots := make(chan struct{}, mostConnections)
	for ctx.Err() == nil {
		slots <- struct{}{}
		client, err := listener.Accept()
		open.Go(func() {
			defer func() { <-slots }()
			if err == nil {
				p.handle(ctx, client)
				return
			}
			select { // out of descriptors, perhaps
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		})
	}
}

func (p *proxy) handle(ctx context.Context, client net.Conn) {
	defer client.Close()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	limited := &io.LimitedReader{R: client, N: mostHeader}
	in := bufio.NewReader(limited)
	_ = client.SetReadDeadline(time.Now().Add(headerTime)) // it fails only once closed
	req, err := http.ReadRequest(in)
	if err != nil {
		answer(client, http.StatusBadRequest, "sandbox: this is an HTTP proxy\n")
		return
	}
	limited.N, _ = math.MaxInt64, client.SetReadDeadline(time.Time{})
	server, err := p.connect(ctx, req)
	if _, refused := errors.AsType[refusal](err); refused {
		answer(client, http.StatusForbidden, p.report(err))
		return
	} else if err != nil {
		answer(client, http.StatusBadGateway, p.report(err))
		return
	}
	defer server.Close()
	defer context.AfterFunc(ctx, func() { server.Close() })()
	relay(client, in, req, server)
}

// relay lasts until the server closes. Of plain HTTP it passes one request, as the next may be for another host.
func relay(client net.Conn, in io.Reader, req *http.Request, server net.Conn) {
	var sending sync.WaitGroup
	if req.Method == http.MethodConnect {
		fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	}
	sending.Go(func() {
		// An error ends the exchange, which is all that either side can be told.
		if req.Method == http.MethodConnect {
			_, _ = io.Copy(server, in)
		} else {
			req.Close = true
			for _, name := range []string{"Connection", "Proxy-Connection", "Proxy-Authorization"} {
				req.Header.Del(name)
			}
			if req.Write(server) == nil {
				_, _ = io.Copy(io.Discard, in)
			}
		}
		if tcp, ok := server.(*net.TCPConn); ok {
			_, _ = tcp.CloseWrite(), tcp.SetReadDeadline(time.Now().Add(headerTime))
		}
	})
	_, _ = io.Copy(client, server)
	_, _ = client.Close(), server.Close()
	sending.Wait()
}

// connect checks the name before it is looked up, since a look-up carries data
// out too. It then dials the very address that it has checked.
func (p *proxy) connect(ctx context.Context, req *http.Request) (net.Conn, error) {
	target, ok := hostrule.ParseTarget(req.URL.Host)
	plain := req.Method != http.MethodConnect
	if plain && target.Port == 0 {
		target.Port = 80
	}
	if !ok || target.Port == 0 || plain && req.URL.Scheme != "http" {
		return nil, refusal{errors.New("refused a request that is neither CONNECT host:port nor for an http:// URL")}
	}
	if !p.hosts.Allows(target) {
		return nil, refusal{fmt.Errorf("refused a connection to %s: to allow it, list it under sandbox.network", target)}
	}
	addrs, err := p.addresses(ctx, target)
	for _, addr := range addrs {
		var server net.Conn
		if server, err = p.dial(ctx, "tcp", netip.AddrPortFrom(addr.Unmap(), target.Port).String()); err == nil {
			return server, nil
		}
	}
	return nil, err
}

func (p *proxy) addresses(ctx context.Context, target hostrule.Target) ([]netip.Addr, error) {
	if target.Addr.IsValid() {
		return []netip.Addr{target.Addr}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, dialTime)
	defer cancel()
	found, err := p.resolve(ctx, "ip", target.Name)
	if err != nil || len(found) == 0 {
		return nil, errors.Join(fmt.Errorf("cannot look up %s", target.Name), err)
	}
	own, err := ownAddresses()
	if err != nil {
		return nil, err
	}
	allowed := slices.DeleteFunc(slices.Clone(found), func(addr netip.Addr) bool { return !p.hosts.AllowsResolved(addr, target.Port, own) })
	if len(allowed) == 0 {
		return nil, refusal{fmt.Errorf("refused a connection to %s, which leads to a local or private address: to allow it, also list %s under sandbox.network",
			target, netip.AddrPortFrom(found[0].Unmap(), target.Port))}
	}
	return allowed, nil
}

func ownAddresses() (own []netip.Addr, err error) {
	addrs, err := net.InterfaceAddrs()
	for _, addr := range addrs {
		if prefix, err := netip.ParsePrefix(addr.String()); err == nil {
			own = append(own, prefix.Addr())
		}
	}
	return own, err
}

// report writes a line to the program's stderr, unless there were too many of late, and returns it.
func (p *proxy) report(err error) string {
	line := fmt.Sprintf("sandbox: %v\n", err)
	p.mu.Lock()
	defer p.mu.Unlock()
	if time.Since(p.since) > reportPeriod {
		p.since, p.reports = time.Now(), 0
	}
	if p.reports++; p.reports <= mostReports {
		fmt.Fprint(p.stderr, line)
	}
	return line
}

func answer(client io.Writer, status int, text string) {
	fmt.Fprintf(client, "HTTP/1.1 %d %s\r\nContent-Type: text/plain\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s", status, http.StatusText(status), len(text), text)
}
