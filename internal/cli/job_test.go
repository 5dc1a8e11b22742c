package cli_test

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestJobScripts(t *testing.T) {
	setup := func(env *testscript.Env) error {
		env.Setenv(withApps, "1")
		return nil
	}
	testscript.Run(t, testscript.Params{Dir: "testdata/job", Setup: setup, Cmds: map[string]func(*testscript.TestScript, bool, []string){
		// keep NAME puts the last command's output in a variable.
		"keep": func(ts *testscript.TestScript, _ bool, args []string) {
			ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
		},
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
