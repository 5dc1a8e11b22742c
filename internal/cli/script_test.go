package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/internal/gateway/approval"
	"github.com/toolfab/toolfab/internal/test/testapp"
	"github.com/toolfab/toolfab/internal/test/testserver"
	"github.com/toolfab/toolfab/tool"
)

// withApps is the variable that gives a script's toolfab the test apps.
const withApps = "TEST_WITH_APPS"

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"toolfab": func() {
			if os.Getenv(withApps) != "" {
				toolfab.Main(testapp.Nornir(), testapp.Lab())
			} else {
				toolfab.Main()
			}
		},
		"greeter": func() { toolfab.Main(tool.NewApp("greeter", tool.Func(greet, "Greets."))) },
		"server":  testserver.ServeIfAsked,
	})
}

func greet(_ context.Context, in struct{ Name string }) (string, error) {
	return "Hello, " + in.Name, nil
}

func TestCredentialScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/credential"})
}

func TestJobScripts(t *testing.T) {
	setup := func(env *testscript.Env) error {
		env.Setenv(withApps, "1")
		return nil
	}
	testscript.Run(t, testscript.Params{Dir: "testdata/job", Setup: setup, Cmds: map[string]func(*testscript.TestScript, bool, []string){
		"capture": capture,
		// running waits for the background serve to take jobs.
		"running": func(ts *testscript.TestScript, _ bool, _ []string) {
			for range 1000 {
				if ts.Exec("toolfab", "job", "submit", "fastmcp", "get_version") == nil {
					return
				}
			}
			ts.Fatalf("serve never took a job")
		},
	}})
}

func TestGuardScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata/guard", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			for _, name := range []string{"HOME", "USERPROFILE", "LocalAppData"} {
				env.Setenv(name, env.WorkDir)
			}
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			env.Setenv("SERVE", testserver.Flag)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"capture": capture,
			// swap FILE OLD NEW edits a file.
			"swap": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(strings.Replace(ts.ReadFile(args[0]), args[1], args[2], 1)), 0o600))
			},
			"serve":   serve,
			"pending": pending,
		},
	})
}

// serve runs the script's inventory until the script ends, at $URL.
func serve(ts *testscript.TestScript, _ bool, _ []string) {
	fab, err := toolfab.Start(contextOf(ts), ts.MkAbs("inventory.yaml"))
	ts.Check(err)
	ts.Defer(func() { fab.Close() })
	url, err := fab.Listen("127.0.0.1:0")
	ts.Check(err)
	ts.Setenv("URL", url)
}

// pending waits for a call that $LEAD may decide, and puts its id in $ID.
func pending(ts *testscript.TestScript, _ bool, _ []string) {
	req, err := http.NewRequestWithContext(contextOf(ts), http.MethodGet, ts.Getenv("URL")+approval.Path, nil)
	ts.Check(err)
	req.Header.Set("Authorization", "Bearer "+ts.Getenv("LEAD"))
	for range time.Tick(10 * time.Millisecond) {
		resp, err := http.DefaultClient.Do(req)
		ts.Check(err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		var list approval.List
		ts.Check(json.Unmarshal(body, &list))
		if len(list.Approvals) > 0 {
			ts.Setenv("ID", list.Approvals[0].ID)
			return
		}
	}
}

func contextOf(ts *testscript.TestScript) context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	ts.Defer(cancel)
	return ctx
}

// capture NAME puts the last command's output in a variable.
func capture(ts *testscript.TestScript, _ bool, args []string) {
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}
