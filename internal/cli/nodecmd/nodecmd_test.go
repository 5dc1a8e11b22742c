//go:build unix

package nodecmd_test

import (
	"context"
	"net"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/tool"
)

func greet(_ context.Context, in struct{ Name string }) (string, error) {
	return "Hello, " + in.Name, nil
}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"toolfab": func() { toolfab.Main() },
		"greeter": func() { toolfab.Main(tool.NewApp("greeter", tool.Func(greet, "Greets."))) },
	})
}

func TestScripts(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { busy.Close() })
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("HOME", env.WorkDir+"/home")
		env.Setenv("BUSY", busy.Addr().String())
		return nil
	}})
}
