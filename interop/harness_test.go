//go:build interop

package interop

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// TestMain builds toolfab and the Go SDK's reference server, and puts them
// first on PATH.
func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "toolfab-interop")
	if err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-o", dir, "../cmd/toolfab", "github.com/modelcontextprotocol/go-sdk/conformance/everything-server")
	if out, err := build.CombinedOutput(); err != nil {
		panic(fmt.Sprintf("%v\n%s", err, out))
	}
	if err := os.Setenv("PATH", dir+string(os.PathListSeparator)+os.Getenv("PATH")); err != nil {
		panic(err)
	}
	// A login would go into the user's own keyring. With no session bus, looking
	// for one runs dbus-launch, whose daemon outlives the tests.
	if err := os.Setenv("TOOLFAB_KEYRING", "off"); err != nil {
		panic(err)
	}
	m.Run()
}

// need returns the path of a program, and fails the test if it is missing.
func need(t *testing.T, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		t.Fatalf("%s is not on PATH: run the checks through .ci/peers", program)
	}
	return path
}

// run runs a program in a folder to its end and returns its stdout.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 4*time.Minute)
	defer cancel()
	cmd := exec.CommandContext(ctx, need(t, program), args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr, cmd.WaitDelay = dir, &stderr, time.Second
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s%s", program, args, err, out, &stderr)
	}
	return string(out)
}

// start runs a program until the test ends. It returns the first line of its
// output that contains ready.
func start(t *testing.T, dir, ready, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(need(t, program), args...)
	output, sink := io.Pipe()
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, sink, sink, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	var work sync.WaitGroup
	found := make(chan string, 1)
	work.Go(func() { sink.CloseWithError(cmd.Wait()) })
	work.Go(func() {
		defer close(found)
		for lines := bufio.NewScanner(output); lines.Scan(); {
			t.Logf("%s: %s", filepath.Base(program), lines.Text())
			if ready != "" && strings.Contains(lines.Text(), ready) {
				found <- lines.Text()
				ready = ""
			}
		}
	})
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have exited already
		defer time.AfterFunc(10*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		work.Wait()
	})
	select {
	case line, ok := <-found:
		if !ok {
			t.Fatalf("%s ended before it was ready", program)
		}
		return line
	case <-time.After(time.Minute):
		t.Fatalf("%s was not ready within a minute", program)
		return ""
	}
}

// folder makes a folder that holds an inventory.yaml.
func folder(t *testing.T, inventory string) string {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "inventory.yaml"), []byte(inventory), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// serve runs toolfab serve in a folder and returns the URL of its /mcp.
func serve(t *testing.T, dir string) string {
	t.Helper()
	return serveWith(t, dir, "toolfab")
}

func serveWith(t *testing.T, dir, program string) string {
	t.Helper()
	line := start(t, dir, "Try: toolfab list ", program, "serve", "--listen", "127.0.0.1:0")
	return line[strings.LastIndex(line, " ")+1:]
}
