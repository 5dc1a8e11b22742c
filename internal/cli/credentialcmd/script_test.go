package credentialcmd_test

import (
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/toolfab/toolfab"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"toolfab": func() { toolfab.Main() }})
}

func TestScripts(t *testing.T) { testscript.Run(t, testscript.Params{Dir: "testdata"}) }
