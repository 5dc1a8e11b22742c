package service

import (
	"errors"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func TestMergeHosts(t *testing.T) {
	east := HostShare{Hosts: []string{"R3", "R1"}, Reply: ByHost(map[string]rawjson.Object{
		"R1": {{Name: "show clock", Value: rawjson.Quote("noon")}}, "R3": HostFailed("refused"),
	})}
	away := HostShare{Hosts: []string{"R2", "R4"}, Err: errors.New("west is away")}
	list := HostShare{Hosts: []string{"R1"}, Reply: ListHosts(map[string]rawjson.Object{"R1": nil})}
	refusal := HostShare{Hosts: []string{"R5"}, Reply: Refuse(BadArguments, "no commands")}
	for _, test := range []struct {
		shares      []HostShare
		value, text string
		failed      bool
	}{
		{[]HostShare{east, away}, `{"R1":{"show clock":"noon"},"R2":{"error":"west is away"},"R3":{"error":"refused"},"R4":{"error":"west is away"}}`,
			"3 of 4 hosts failed:\nR2, R4: west is away\nR3: refused\n{", true},
		{[]HostShare{list}, `["R1"]`, `["R1"]`, false},
		{[]HostShare{away, list}, `["R1"]`, "2 of 3 hosts failed:\nR2, R4: west is away\n[", true},
		{[]HostShare{refusal, list}, `["R1"]`, "1 of 2 hosts failed:\nR5: no commands\n[", true},
		{[]HostShare{refusal, refusal}, `"no commands"`, "no commands", true},
	} {
		got := MergeHosts(test.shares)
		if string(got.Value()) != test.value || !strings.HasPrefix(got.Text(), test.text) || got.Failed() != test.failed {
			t.Errorf("got %s, want the value %s and the text %q", got.Result.JSON(), test.value, test.text)
		}
	}
}
