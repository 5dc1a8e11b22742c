package cli_test

import (
	"context"
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolfab/toolfab"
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
