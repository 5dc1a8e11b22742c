package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"time"
)

// A contender is a relay in front of the upstream.
type contender struct {
	name, url string
	prefix    string // of its tools' names
	bearer    string // its token, if it needs sign-in
	eras      []era
	process   *exec.Cmd
	idle      string // its memory before any load
	idleData  string // the part of that which is not its program's file
}

const toolfabPrefix = "service_up__task_"

// A launch is a contender that has yet to start.
type launch struct {
	contender
	command func(address, port string) []string
	worker  []string // a command to start after it, if any
	token   []string // one that then prints a token, if any
}

// toolfabs are the ways in which one binary is measured.
func (l *lab) toolfabs(name, binary string) []launch {
	overHTTP := fmt.Sprintf("services: {up: {url: %q}}\n", l.upstream)
	overStdio := fmt.Sprintf("services: {up: {command: %q, args: [-role, stdio]}}\n", l.self)
	hub := freeAddress()
	far := overHTTP + fmt.Sprintf("name: far\nbroker: {url: \"nats://%s\", token: bench-token-on-loopback}\n", hub)
	serve := func(name, inventory string, worker ...string) launch {
		return launch{contender{name: name, eras: []era{stateless, session}, prefix: toolfabPrefix}, l.serve(binary, inventory), worker, nil}
	}
	signedIn := func(name, rules string) launch {
		c, path := serve(name, ""), l.file("inventory.yaml", overHTTP+"gateway:\n  auth: {tokens: true}\n"+rules)
		c.command = func(address, _ string) []string { return []string{binary, "serve", "--listen", address, "-i", path} }
		c.token = []string{binary, "token", "create", "bench", "-i", path}
		return c
	}
	launches := []launch{
		serve(name, overHTTP),
		signedIn(name+", guarded", fortyRules()),
		serve(name+", stdio upstream", overStdio),
		serve(name+", remote worker", fmt.Sprintf("broker: {listen: %q, token: bench-token-on-loopback}\n", hub), binary, "worker", "-i", l.file("inventory.yaml", far)),
	}
	if binary == l.toolfab { // an earlier release may know no conditions
		launches = append(launches, signedIn(name+", sign-in", ""), signedIn(name+", sign-in and five conditions", fiveConditions))
	}
	return launches
}

// contenders starts the floor first, then the others.
func (l *lab) contenders(ctx context.Context, s settings) ([]*contender, error) {
	both, old := []era{stateless, session}, []era{session}
	launches := append([]launch{
		{contender: contender{name: "floor", eras: both}, command: l.floor(l.upstream)},
		{contender: contender{name: "HAProxy", eras: both}, command: l.haproxy},
	}, l.toolfabs("toolfab", l.toolfab)...)
	if s.before != "" {
		launches = append(launches, l.toolfabs("toolfab before", s.before)...)
	}
	var started []*contender
	for _, c := range append(launches, []launch{
		{contender: contender{name: "Go SDK, client joined to server", eras: both}, command: func(address, _ string) []string {
			return []string{l.self, "-role", "sdk", address, l.upstream}
		}},
		{contender: contender{name: "mcp-proxy, stdio upstream", eras: old}, command: func(_, port string) []string {
			return []string{"mcp-proxy", "--host", "127.0.0.1", "--port", port, "--server", "stream", "--", l.self, "-role", "stdio"}
		}},
		{contender: contender{name: "fastmcp", eras: old}, command: func(_, port string) []string {
			return []string{"fastmcp", "run", l.upstream, "--transport", "http", "--host", "127.0.0.1", "--port", port, "--no-banner", "--log-level", "ERROR"}
		}},
	}...) {
		if c.name != "floor" && !regexp.MustCompile(s.only).MatchString(c.name) {
			continue
		}
		address := freeAddress()
		_, port, _ := net.SplitHostPort(address)
		command := c.command(address, port)
		if !installed(command[0]) {
			continue
		}
		if err := l.bringUp(ctx, &c, address, command); err != nil {
			return nil, fmt.Errorf("%s: %w", c.name, err)
		}
		started = append(started, &c.contender)
	}
	return started, nil
}

func (l *lab) bringUp(ctx context.Context, c *launch, address string, command []string) (err error) {
	if c.process, err = l.start(ctx, address, command[0], command[1:]...); err != nil {
		return err
	}
	if c.worker != nil {
		if _, err := l.start(ctx, "", c.worker[0], c.worker[1:]...); err != nil {
			return err
		}
	}
	if c.token != nil {
		token, err := l.command(c.token[0], c.token[1:]...).Output()
		if err != nil {
			return err
		}
		c.bearer = strings.TrimSpace(string(token))
	}
	c.url = "http://" + address + "/mcp"
	return c.warm(ctx)
}

// warm waits until a call works, and notes the memory that this took.
func (c *contender) warm(ctx context.Context) error {
	err := until(ctx, func() error {
		_, err := load(ctx, c, session, work{callers: 1}, time.Nanosecond)
		return err
	})
	c.idle, c.idleData = memory(c.process, "VmRSS"), memory(c.process, "RssAnon")
	return err
}

func (l *lab) floor(upstream string) func(address, port string) []string {
	return func(address, _ string) []string {
		return []string{l.self, "-role", "floor", address, strings.TrimSuffix(upstream, "/mcp")}
	}
}

func (l *lab) haproxy(address, _ string) []string {
	const config = `defaults
	mode http
	http-reuse always
	timeout connect 5s
	timeout client 2m
	timeout server 2m
listen relay
	bind %s
	server up %s
`
	upstream := strings.TrimSuffix(strings.TrimPrefix(l.upstream, "http://"), "/mcp")
	return []string{"haproxy", "-db", "-n", "1000", "-f", l.file("haproxy.cfg", fmt.Sprintf(config, address, upstream))}
}

func (l *lab) serve(binary, inventory string) func(address, port string) []string {
	return func(address, _ string) []string {
		return []string{binary, "serve", "--listen", address, "-i", l.file("inventory.yaml", inventory)}
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s is not on PATH, so it is left out\n", program)
	}
	return err == nil
}
