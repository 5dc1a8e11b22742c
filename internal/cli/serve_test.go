//go:build unix

package cli_test

import (
	"net"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

func TestNodeScripts(t *testing.T) {
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { busy.Close() })
	testscript.Run(t, testscript.Params{Dir: "testdata/node", Setup: func(env *testscript.Env) error {
		env.Setenv("HOME", env.WorkDir+"/home")
		env.Setenv("BUSY", busy.Addr().String())
		return nil
	}})
}
