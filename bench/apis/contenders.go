package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/mcp"
)

// toolfab is timed from the start of its process until a client has every tool.
func toolfab(dir, entry string) func(context.Context) (sample, error) {
	return func(ctx context.Context) (s sample, err error) {
		home, err := os.MkdirTemp(dir, "")
		if err != nil {
			return s, err
		}
		if err := os.WriteFile(filepath.Join(home, "inventory.yaml"), []byte("services: {"+entry+"}"), 0o600); err != nil {
			return s, err
		}
		ctx, cancel := context.WithTimeout(ctx, time.Minute)
		defer cancel()
		cmd := exec.CommandContext(ctx, filepath.Join(dir, "toolfab"), "serve", "--listen", "127.0.0.1:0")
		cmd.Dir = home
		stderr, err := cmd.StderrPipe()
		if err != nil {
			return s, err
		}
		began := time.Now()
		if err := cmd.Start(); err != nil {
			return s, err
		}
		defer func() {
			cancel()
			_ = cmd.Wait() // it was killed
		}()
		var last string
		for lines := bufio.NewScanner(stderr); lines.Scan(); {
			last = lines.Text()
			if _, url, ready := strings.Cut(last, "Try: toolfab list "); ready {
				s.tools, err = countTools(ctx, url)
				s.took = time.Since(began)
				time.Sleep(time.Second) // for memory to settle
				s.peak, s.after = memory(cmd.Process.Pid, "VmHWM"), memory(cmd.Process.Pid, "VmRSS")
				return s, err
			}
		}
		return s, fmt.Errorf("it ended before it was ready: %s", last)
	}
}

func countTools(ctx context.Context, url string) (n int, err error) {
	client, err := mcp.Connect(ctx, mcp.ClientConfig{URL: url})
	if err != nil {
		return 0, err
	}
	defer client.Close()
	tools, err := client.Tools(ctx)
	for _, t := range tools {
		if strings.HasPrefix(t.Name, "service_api__") {
			n++
		}
	}
	return n, err
}

// memory reads a figure of a process, where Linux's /proc is there.
func memory(pid int, field string) (kilobytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), field+":")
	_, _ = fmt.Sscan(rest, &kilobytes) // zero stands for unknown
	return kilobytes
}

// fromOpenAPI times only the conversion: not starting Python, reading the file
// or listing the tools.
const fromOpenAPI = `
import asyncio, json, os, re, sys, time
import httpx
from fastmcp import FastMCP

document = json.load(open(sys.argv[1]))
client = httpx.AsyncClient(base_url=sys.argv[2])
began = time.perf_counter_ns()
server = FastMCP.from_openapi(document, client=client)
took = time.perf_counter_ns() - began
tools = asyncio.run(server.list_tools())
status = open("/proc/self/status").read() if os.path.exists("/proc/self/status") else "VmHWM: 0 VmRSS: 0"
print(len(tools), took, *(re.search(field + r":\s*(\d+)", status)[1] for field in ("VmHWM", "VmRSS")))
`

func fastMCP(document string) func(context.Context) (sample, error) {
	return func(ctx context.Context) (s sample, err error) {
		cmd := exec.CommandContext(ctx, "python", "-c", fromOpenAPI, document, nowhere)
		cmd.Stderr = os.Stderr
		out, err := cmd.Output()
		if err != nil {
			return s, fmt.Errorf("%w: run this through .ci/peers, which installs FastMCP", err)
		}
		_, err = fmt.Sscan(string(out), &s.tools, &s.took, &s.peak, &s.after)
		return s, err
	}
}
