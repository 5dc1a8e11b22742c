package builtin

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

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
	for i, call := range calls {
		call.Line = i
	}
	if got := listCalls(calls); len(got) > 4000 || !strings.HasSuffix(got, "made 1000 calls in all.") {
		t.Error(got)
	}
}

func TestWaitsDoNotCountAsAScriptsTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, fired := time.Now(), make(chan struct{})
		clock := newPausingTimer(time.Minute, func() { close(fired) })
		time.Sleep(time.Second)
		first, second := clock.pause(), clock.pause()
		first()
		first()
		time.Sleep(time.Hour)
		second()
		<-fired
		if took := time.Since(began); took != time.Hour+time.Minute {
			t.Errorf("it fired after %v", took)
		}
	})
}
