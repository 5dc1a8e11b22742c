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

// contenders starts the floor first, then the others.
func (l *lab) contenders(ctx context.Context, only string) ([]*contender, error) {
	both, old := []era{stateless, session}, []era{session}
	overHTTP := fmt.Sprintf("services: {up: {url: %q}}\n", l.upstream)
	overStdio := fmt.Sprintf("services: {up: {command: %q, args: [-role, stdio]}}\n", l.self)
	hub := freeAddress()
	var started []*contender
	for _, c := range []struct {
		contender
		command func(address, port string) []string
	}{
		{contender{name: "floor", eras: both}, l.floor(l.upstream)},
		{contender{name: "toolfab", eras: both, prefix: toolfabPrefix}, l.serve(overHTTP)},
		{contender{name: "toolfab, stdio upstream", eras: both, prefix: toolfabPrefix}, l.serve(overStdio)},
		{contender{name: "toolfab, remote worker", eras: both, prefix: toolfabPrefix}, l.serve(fmt.Sprintf("broker: {listen: %q, token: bench-token-on-loopback}\n", hub))},
		{contender{name: "Go SDK, client joined to server", eras: both}, func(address, _ string) []string {
			return []string{l.self, "-role", "sdk", address, l.upstream}
		}},
		{contender{name: "mcp-proxy, stdio upstream", eras: old}, func(_, port string) []string {
			return []string{"mcp-proxy", "--host", "127.0.0.1", "--port", port, "--server", "stream", "--", l.self, "-role", "stdio"}
		}},
		{contender{name: "fastmcp", eras: old}, func(_, port string) []string {
			return []string{"fastmcp", "run", l.upstream, "--transport", "http", "--host", "127.0.0.1", "--port", port, "--no-banner", "--log-level", "ERROR"}
		}},
	} {
		if c.name != "floor" && !regexp.MustCompile(only).MatchString(c.name) {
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
		if strings.Contains(c.name, "remote worker") {
			inventory := overHTTP + fmt.Sprintf("name: far\nbroker: {url: \"nats://%s\", token: bench-token-on-loopback}\n", hub)
			if _, err := l.start(ctx, "", l.toolfab, "worker", "-i", l.file("inventory.yaml", inventory)); err != nil {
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

func (l *lab) serve(inventory string) func(address, port string) []string {
	return func(address, _ string) []string {
		return []string{l.toolfab, "serve", "--listen", address, "-i", l.file("inventory.yaml", inventory)}
	}
}

func installed(program string) bool {
	_, err := exec.LookPath(program)
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s is not on PATH, so it is left out\n", program)
	}
	return err == nil
}
