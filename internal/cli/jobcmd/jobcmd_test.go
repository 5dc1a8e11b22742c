package jobcmd_test

import (
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/internal/testapp"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"toolfab": func() { toolfab.Main(testapp.Nornir(), testapp.Lab()) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata", Cmds: map[string]func(*testscript.TestScript, bool, []string){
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
