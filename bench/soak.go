package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

const (
	soakMemory = 512 << 20
	// maxSlowdown bounds the polite user's p99, as a multiple of that of a quiet run.
	maxSlowdown = 5
)

// A site is two gateways behind round-robin nginx. Each hosts the service near,
// and a worker hosts far and hung.
type site struct {
	front          string // nginx's address
	addresses      []string
	gateways       []*exec.Cmd
	polite, greedy string // tokens
}

// soak fails unless a polite user is served well while a greedy one does its worst.
func soak(ctx context.Context, l *lab, s settings) error {
	defer l.stopAfter(len(l.running))
	site, err := newSite(ctx, l)
	if err != nil {
		return err
	}
	quiet, err := site.callPolitely(ctx, s.soak)
	if err != nil {
		return err
	}
	greed, stop := context.WithCancel(ctx)
	var load sync.WaitGroup
	load.Go(func() { greedyUser{site.front, site.greedy}.run(greed) })
	loaded, err := site.callPolitely(ctx, s.soak)
	stop()
	load.Wait()
	if err != nil {
		return err
	}

	table("A polite user", "Run", "Calls", "Failed", "p50", "p90", "p99")
	faults := []error{quiet.report("quiet"), loaded.report("with a greedy user")}
	slowdown := float64(quantile(loaded.times, 0.99)) / float64(quantile(quiet.times, 0.99))
	fmt.Printf("\nThe p99 is %.1f times that of the quiet run.\n", slowdown)
	if slowdown > maxSlowdown {
		faults = append(faults, fmt.Errorf("the p99 is more than %d times that of the quiet run", maxSlowdown))
	}
	table("Gateways with limits.memory at 512 MiB, and no cgroup", "Gateway", "Peak memory", "Limits hit")
	for i, gateway := range site.gateways {
		peak, hits := residentBytes(gateway, "VmHWM"), site.limitsHit(ctx, site.addresses[i])
		row(fmt.Sprint(i+1), fmt.Sprintf("%d MiB", peak>>20), strings.Join(hits, ", "))
		if peak == 0 || peak > soakMemory || len(hits) == 0 {
			faults = append(faults, fmt.Errorf("gateway %d has died, passed its memory or met no limit", i+1))
		}
	}
	return errors.Join(faults...)
}

const (
	soakHub     = "name: hub\nbroker: {listen: %q, token: soak}\n"
	soakWorker  = "name: worker\nbroker: {url: %q, token: soak}\nservices: {far: {url: %[2]q}, hung: {url: %[2]q}}\n"
	soakGateway = "name: gateway%d\nbroker: {url: %q, token: soak}\nlimits: {memory: %d}\ngateway: {naming: short, auth: {tokens: true, metrics_token: for-the-soak}}\nservices: {near: {url: %q}}\n"
	// With no buffering, a client that is slow at nginx is slow at the gateway.
	soakNginx = `daemon off; master_process off; pid nginx.pid; error_log stderr;
events { worker_connections 4096; }
http {
	access_log off;
	client_body_temp_path body; proxy_temp_path proxy; fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
	upstream gateways { server %s; server %s; keepalive 32; }
	server {
		listen %s;
		client_max_body_size 16m;
		location / {
			proxy_pass http://gateways;
			proxy_http_version 1.1;
			proxy_set_header Host $http_host;
			proxy_set_header Connection "";
			proxy_buffering off;
			proxy_request_buffering off;
		}
	}
}
`
)

func newSite(ctx context.Context, l *lab) (s *site, err error) {
	nginx, err := exec.LookPath("nginx")
	if err != nil {
		return nil, errors.New("nginx is not on PATH: install it, and look in /usr/sbin")
	}
	s = &site{front: freeAddress(), addresses: []string{freeAddress(), freeAddress()}}
	broker, upstream := freeAddress(), freeAddress()
	hub, url := l.file("inventory.yaml", fmt.Sprintf(soakHub, broker)), "http://"+upstream+"/mcp"
	start := func(address, program string, args ...string) (cmd *exec.Cmd) {
		if err == nil {
			cmd, err = l.start(ctx, address, program, args...)
		}
		return cmd
	}
	start(upstream, l.self, "-role", "soak", upstream)
	start(broker, l.toolfab, "serve", "-i", hub, "--listen", freeAddress())
	start("", l.toolfab, "worker", "-i", l.file("inventory.yaml", fmt.Sprintf(soakWorker, broker, url)))
	for i, address := range s.addresses {
		inventory := l.file("inventory.yaml", fmt.Sprintf(soakGateway, i+1, broker, soakMemory, url))
		s.gateways = append(s.gateways, start(address, l.toolfab, "serve", "-i", inventory, "--listen", address))
	}
	config := l.file("nginx.conf", fmt.Sprintf(soakNginx, s.addresses[0], s.addresses[1], s.front))
	start(s.front, nginx, "-e", "stderr", "-p", filepath.Dir(config), "-c", config)
	if err != nil {
		return nil, err
	}
	for user, token := range map[string]*string{"polite": &s.polite, "greedy": &s.greedy} {
		printed, err := l.command(l.toolfab, "token", "create", user, "-i", hub).Output()
		if err != nil {
			return nil, fmt.Errorf("creating a token: %w", err)
		}
		*token = strings.TrimSpace(string(printed))
	}
	return s, s.awaitServices(ctx)
}

func (s *site) awaitServices(ctx context.Context) error {
	return until(ctx, func() error {
		for _, address := range s.addresses {
			for _, name := range []string{"near", "far", "hung"} {
				if !strings.Contains(s.metrics(ctx, address), fmt.Sprintf("toolfab_service_up{service=%q} 1", name)) {
					return fmt.Errorf("the gateway at %s does not have the service %s", address, name)
				}
			}
		}
		return nil
	})
}

// bearer is a transport that signs in with a token.
type bearer struct {
	token string
	next  http.RoundTripper
}

func (b bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.next.RoundTrip(r)
}

// metrics is empty if the gateway does not answer.
func (s *site) metrics(ctx context.Context, address string) string {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+"/metrics", nil)
	resp, err := bearer{"for-the-soak", http.DefaultTransport}.RoundTrip(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	return string(text)
}

func (s *site) limitsHit(ctx context.Context, address string) (hits []string) {
	for line := range strings.Lines(s.metrics(ctx, address)) {
		if hit, ok := strings.CutPrefix(strings.TrimSpace(line), `toolfab_limit_hits_total{limit="`); ok {
			hits = append(hits, strings.Replace(hit, `"}`, "", 1))
		}
	}
	return hits
}

// A record is how a run's calls went.
type record struct {
	times    []time.Duration
	failures []error
	// kinds has the times by tool and size, which tells a wait for one limit from busy processors.
	kinds map[string][]time.Duration
}

func (r record) report(name string) error {
	line := func(name, failed string, times []time.Duration) {
		at := func(q float64) string { return quantile(times, q).Round(10 * time.Microsecond).String() }
		row(name, fmt.Sprint(len(times)), failed, at(0.5), at(0.9), at(0.99))
	}
	line(name, fmt.Sprint(len(r.failures)), r.times)
	for _, kind := range slices.Sorted(maps.Keys(r.kinds)) {
		line("- "+kind, "", r.kinds[kind])
	}
	if len(r.failures) > 0 {
		return fmt.Errorf("%s: %d calls failed, the first with: %w", name, len(r.failures), r.failures[0])
	}
	return nil
}

// callPolitely makes up to 100 calls a second with the official SDK, in turn in each
// era and to each healthy service. One result in ten has 100 kB.
func (s *site) callPolitely(ctx context.Context, length time.Duration) (r record, err error) {
	var sessions []*mcp.ClientSession
	for _, era := range []string{"2025-11-25", "2026-07-28"} {
		transport := &mcp.StreamableClientTransport{
			Endpoint: "http://" + s.front + "/mcp", HTTPClient: &http.Client{Transport: bearer{s.polite, pooledTransport()}}, MaxRetries: -1,
		}
		session, err := mcp.NewClient(&mcp.Implementation{Name: "polite", Version: "1"}, nil).Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: era})
		if err != nil {
			return r, fmt.Errorf("connecting with %s: %w", era, err)
		}
		defer session.Close()
		sessions = append(sessions, session)
	}
	r.kinds = map[string][]time.Duration{}
	pace := time.Tick(10 * time.Millisecond)
	for i, end := 0, time.Now().Add(length); ctx.Err() == nil && (i == 0 || time.Now().Before(end)); i++ {
		<-pace
		size := 100
		if i/4%10 == 0 {
			size = 100_000
		}
		tool, began := []string{"near_text", "far_text"}[i/2%2], time.Now()
		if err := callForText(ctx, sessions[i%2], tool, size); err != nil {
			r.failures = append(r.failures, err)
		}
		took, kind := time.Since(began), fmt.Sprintf("%s, %d bytes", tool, size)
		r.times, r.kinds[kind] = append(r.times, took), append(r.kinds[kind], took)
	}
	return r, ctx.Err()
}

func callForText(ctx context.Context, session *mcp.ClientSession, tool string, size int) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	result, err := session.CallTool(ctx, &mcp.CallToolParams{Name: tool, Arguments: map[string]int{"size": size}})
	if err != nil {
		return err
	}
	if len(result.Content) == 1 {
		if text, ok := result.Content[0].(*mcp.TextContent); ok && len(text.Text) == size && !result.IsError {
			return nil
		}
	}
	return fmt.Errorf("%s gave a wrong result", tool)
}
