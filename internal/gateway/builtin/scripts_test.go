package builtin

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/script"
)

func TestScriptDescriptionIsShort(t *testing.T) {
	if words := len(strings.Fields(scriptDescription)); words >= 300 {
		t.Errorf("it has %d words", words)
	}
}

func TestListOfCallsIsBounded(t *testing.T) {
	var calls []*script.Call
	for range 500 {
		calls = append(calls, &script.Call{Name: "get", Line: 1, Status: script.Succeeded}, &script.Call{Name: "put", Line: 2, Status: script.Succeeded})
	}
	if got := listCalls(calls); len(got) > 400 || !strings.HasSuffix(got, "38, 40, …, 1000. put (line 2) ran") {
		t.Error(got)
	}
}
