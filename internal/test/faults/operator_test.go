package faults

import (
	"context"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var jobID = regexp.MustCompile(`[0-9a-f]{32}`)

// try runs a command to its end, and returns its output and its messages.
func try(t *testing.T, args ...string) (stdout, stderr string, err error) {
	ctx, cancel := context.WithTimeout(t.Context(), waitTimeout)
	defer cancel()
	var out, messages strings.Builder
	cmd := exec.CommandContext(ctx, os.Args[0], args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), roleVariable+"=toolfab"), &out, &messages
	err = cmd.Run()
	return out.String(), messages.String(), err
}

func run(t *testing.T, args ...string) string {
	t.Helper()
	stdout, stderr, err := try(t, args...)
	if err != nil {
		t.Fatalf("%v: %v\n%s", args, err, stderr)
	}
	return stdout
}

type gateway struct {
	*process
	url string
}

func serveAt(t *testing.T, inventory string) gateway {
	t.Helper()
	address := freeAddresses(t, 1)[0]
	return gateway{start(t, "toolfab", "serve", "-i", inventory, "--listen", address).await(t, "Ready with"), "http://" + address}
}

func (g gateway) send(t *testing.T, method, path, token, body string) (status int, answer string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, g.url+path, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header.Set("Content-Type", "application/json")
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := http.DefaultClient.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// call runs one of the gateway's own tools.
func (g gateway) call(t *testing.T, token, tool, args string) (status int, answer string) {
	t.Helper()
	return g.send(t, http.MethodPost, "/api/fastmcp/"+tool, token, args)
}

func (g gateway) awaitPage(t *testing.T, path string, status int, text string) {
	t.Helper()
	eventually(t, path+" says "+text, func() bool {
		got, page := g.send(t, http.MethodGet, path, "", "")
		return got == status && strings.Contains(page, text)
	})
}
