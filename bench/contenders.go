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
	eras      []era
	process   *exec.Cmd
	idle      string // its memory before any load
}

const toolfabPrefix = "service_up__task_"

// A launch is a contender that has yet to start.
type launch struct {
	contender
	command func(address, port string) []string
	worker  []string // a command to start after it, if any
}

// toolfabs are the ways in which one binary is measured.
func (l *lab) toolfabs(name, binary string) []launch {
	overHTTP := fmt.Sprintf("services: {up: {url: %q}}\n", l.upstream)
	overStdio := fmt.Sprintf("services: {up: {command: %q, args: [-role, stdio]}}\n", l.self)
	hub := freeAddress()
	far := overHTTP + fmt.Sprintf("name: far\nbroker: {url: \"nats://%s\", token: bench-token-on-loopback}\n", hub)
	serve := func(name, inventory string, worker ...string) launch {
		return launch{contender{name: name, eras: []era{stateless, session}, prefix: toolfabPrefix}, l.serve(binary, inventory), worker}
	}
	return []launch{
		serve(name, overHTTP),
		serve(name+", stdio upstream", overStdio),
		serve(name+", remote worker", fmt.Sprintf("broker: {listen: %q, token: bench-token-on-loopback}\n", hub), binary, "worker", "-i", l.file("inventory.yaml", far)),
	}
}

// contenders starts the floor first, then the others.
func (l *lab) contenders(ctx context.Context, s settings) ([]*contender, error) {
	both, old := []era{stateless, session}, []era{session}
	launches := append([]launch{{contender: contender{name: "floor", eras: both}, command: l.floor(l.upstream)}}, l.toolfabs("toolfab", l.toolfab)...)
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
		var err error
		if c.process, err = l.start(ctx, address, command[0], command[1:]...); err != nil {
			return nil, err
		}
		if c.worker != nil {
			if _, err := l.start(ctx, "", c.worker[0], c.worker[1:]...); err != nil {
				return nil, err
			}
		}
		c.url = "http://" + address + "/mcp"
		if err := c.warm(ctx); err != nil {
			return nil, err
		}
		started = append(started, &c.contender)
	}
	return started, nil
}

// warm waits until a call works, and notes the memory that this took.
func (c *contender) warm(ctx context.Context) error {
	err := until(ctx, func() error {
		_, err := load(ctx, c, session, work{callers: 1}, time.Nanosecond)
		return err
	})
	c.idle = memory(c.process, "VmRSS")
	return err
}

func (l *lab) floor(upstream string) func(address, port string) []string {
	return func(address, _ string) []string {
		return []string{l.self, "-role", "floor", address, strings.TrimSuffix(upstream, "/mcp")}
	}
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
