package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"
)

// A race is a set of command lines that do the same, with Toolfab's first.
type race struct {
	want  string // in each one's output
	lines []entrant
}

type entrant struct {
	title string
	words []string
}

// measureCommands times whole processes.
func measureCommands(ctx context.Context, l *lab, s settings) error {
	defer l.stopAfter(len(l.running))
	url, err := l.startUpstream(ctx, 10)
	if err != nil {
		return err
	}
	config := fmt.Sprintf(`{"mcpServers":{"weather":{"url":%q}}}`, url)
	if err := os.WriteFile(filepath.Join(l.dir, "mcp.json"), []byte(config), 0o600); err != nil {
		return err
	}
	call := `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo","arguments":{"text":"hello"}}}`
	races := []race{
		{"hello", []entrant{
			{"toolfab call", []string{l.toolfab, "call", url, "echo", "text=hello"}},
			{"curl, the bare call alone", []string{"curl", "--silent", "--data", call, url}},
			{"mcporter call", []string{"mcporter", "call", "--http-url", url, "--allow-http", "--tool", "echo", "--args", `{"text":"hello"}`}},
			{"fastmcp call", []string{"fastmcp", "call", url, "echo", "text=hello", "--auth", "none"}},
		}},
		{"weather", []entrant{
			{"toolfab discover", []string{l.toolfab, "discover"}},
			{"fastmcp discover", []string{"fastmcp", "discover"}},
		}},
	}
	if installed("mcp-server-everything") {
		cold := []string{l.toolfab, "call", "--command", "mcp-server-everything", "echo", "message=hello"}
		races = append(races, race{"hello", []entrant{
			{"toolfab call, server-everything kept alive", append(cold[:len(cold):len(cold)], "--keep-alive", "5s")},
			{"toolfab call, server-everything cold", cold},
		}})
	}
	table("Whole commands", "Command", "Median", "Times the first of its group")
	for _, r := range races {
		if err := l.race(r, s.rounds); err != nil {
			return err
		}
	}
	return l.timeServe(ctx, url, s.rounds)
}

func (l *lab) race(r race, rounds int) error {
	var first time.Duration
	for _, e := range r.lines {
		if !installed(e.words[0]) {
			continue
		}
		var times []time.Duration
		// A quick command runs more often, for a second in all.
		for began := time.Now(); len(times) <= rounds || time.Since(began) < time.Second; {
			started := time.Now()
			out, err := l.command(e.words[0], e.words[1:]...).Output()
			times = append(times, time.Since(started))
			if err != nil {
				return fmt.Errorf("%s: %w", e.title, err)
			}
			if !bytes.Contains(out, []byte(r.want)) {
				return fmt.Errorf("%s printed %q", e.title, out)
			}
		}
		took := median(times[1:]) // the first warms caches
		if first == 0 {
			first = took
		}
		row(e.title, fmt.Sprintf("%.1f ms", milliseconds(took)), fmt.Sprintf("%.1f", float64(took)/float64(first)))
	}
	return nil
}

// timeServe measures from starting serve, on a new state folder, to its first relayed call.
func (l *lab) timeServe(ctx context.Context, upstream string, rounds int) error {
	var times []time.Duration
	for range rounds {
		address := freeAddress()
		command := l.serve(l.toolfab, fmt.Sprintf("services: {up: {url: %q}}", upstream))(address, "")
		c := &caller{http: &http.Client{}, era: stateless, to: &contender{url: "http://" + address + "/mcp", prefix: toolfabPrefix}}
		began := time.Now()
		if _, err := l.start(ctx, address, command[0], command[1:]...); err != nil {
			return err
		}
		if err := c.do(ctx, work{}); err != nil {
			return err
		}
		times = append(times, time.Since(began))
		l.stopAfter(len(l.running) - 1)
	}
	row("toolfab serve, to its first relayed call", fmt.Sprintf("%.1f ms", milliseconds(median(times))), "")
	return nil
}
