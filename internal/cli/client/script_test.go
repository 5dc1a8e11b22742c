package client_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/zalando/go-keyring"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/internal/test/testserver"
)

func TestMain(m *testing.M) {
	commands := map[string]func(){
		"toolfab": func() {
			keyring.MockInitWithError(keyring.ErrUnsupportedPlatform)
			toolfab.Main()
		},
		"browser": func() { check(testserver.Visit(os.Args[1])) },
		"deaf":    serveDeaf,
		"visitor": visitor,
	}
	for _, launcher := range []string{"demo", "fastmcp", "go", "node", "npx", "uvx"} {
		commands[launcher] = func() { serveDemo(os.Stdin) }
	}
	testscript.Main(m, commands)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// visitor runs a command, and visits the address that it prints on stderr.
func visitor() {
	cmd := exec.Command(os.Args[1], os.Args[2:]...)
	cmd.Stdout = os.Stdout
	stderr, err := cmd.StderrPipe()
	check(err)
	check(cmd.Start())
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if line := strings.TrimSpace(lines.Text()); strings.HasPrefix(line, "http://") {
			check(testserver.Visit(line))
		}
	}
	check(cmd.Wait())
}

// serveDemo stands in for any launcher, and logs how it was started to $HOME/started.
func serveDemo(in io.Reader) {
	record, err := os.OpenFile(filepath.Join(os.Getenv("HOME"), "started"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(err)
	fmt.Fprintln(record, filepath.Base(os.Args[0]), strings.Join(os.Args[1:], " "))
	record.Close()
	check(newDemo().Run(context.Background(), &mcp.IOTransport{Reader: io.NopCloser(in), Writer: os.Stdout}))
}

// serveDeaf is a session-era server that ignores the probe, and logs that it came.
func serveDeaf() {
	in := bufio.NewReader(os.Stdin)
	line, err := in.ReadString('\n')
	check(err)
	if strings.Contains(line, "server/discover") {
		line, os.Args = "", append(os.Args, "probed")
	}
	serveDemo(io.MultiReader(strings.NewReader(line), in))
}

func TestScripts(t *testing.T) {
	demo := func(*http.Request) *mcp.Server { return newDemo() }
	stateless := mcp.NewStreamableHTTPHandler(demo, &mcp.StreamableHTTPOptions{Stateless: true, PropagateRequestCancellation: true})
	sse := mcp.NewSSEHandler(demo, nil)
	mux := http.NewServeMux()
	mux.Handle("/mcp", stateless)
	mux.Handle("/sessions", mcp.NewStreamableHTTPHandler(demo, nil))
	mux.Handle("/not/sse", stateless)
	mux.Handle("/old/mcp/sse", sse)
	mux.Handle("/events", sse)
	mux.Handle("/large", mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return newLarge() }, nil))
	open := httptest.NewServer(mux)
	t.Cleanup(open.Close)

	testscript.Run(t, testscript.Params{
		Dir: "testdata", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			private := testserver.NewIssuer(stateless)
			env.Defer(private.Close)
			env.Values[issuerKey{}] = private
			home := filepath.Join(env.WorkDir, "home")
			for name, value := range map[string]string{
				"URL": open.URL, "PRIVATE": private.URL + "/mcp", "BROWSER": "browser",
				"HOME": home, "USERPROFILE": home, "AppData": home, "LocalAppData": home, "XDG_RUNTIME_DIR": shortFolder(env),
				"GORACE": "atexit_sleep_ms=0",
			} {
				env.Setenv(name, value)
			}
			return os.MkdirAll(home, 0o700)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"revoke": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(issuerKey{}).(*testserver.Issuer).Revoke(len(args) > 0)
			},
			"mode": func(ts *testscript.TestScript, _ bool, args []string) {
				info, err := os.Stat(ts.MkAbs(args[0]))
				ts.Check(err)
				if got := fmt.Sprintf("%o", info.Mode().Perm()); got != args[1] && runtime.GOOS != "windows" {
					ts.Fatalf("%s has the mode %s", args[0], got)
				}
			},
			"expand": func(ts *testscript.TestScript, _ bool, args []string) {
				text := strings.NewReplacer("@URL@", ts.Getenv("URL"), "@PRIVATE@", ts.Getenv("PRIVATE"), "@WORK@", filepath.ToSlash(ts.Getenv("WORK"))).Replace(ts.ReadFile(args[0]))
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
		},
	})
}

type issuerKey struct{}

// shortFolder is a script's own place for sockets, whose paths must be short.
func shortFolder(env *testscript.Env) string {
	dir, err := os.MkdirTemp("", "run")
	check(err)
	env.Defer(func() { os.RemoveAll(dir) })
	return dir
}
