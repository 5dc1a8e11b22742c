package tool_test

import (
	"context"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/tool"
)

func TestAGuardrailJudgesTheDefault(t *testing.T) {
	type args struct {
		Env string `json:"env" default:"prod"`
	}
	m := tool.NewManager()
	deploy := func(_ context.Context, in args) (string, error) { return "ran on " + in.Env, nil }
	if err := m.Add(tool.Func(deploy, "Deploy.", tool.Name("deploy"), tool.Guardrail{Field: "env", Type: "equals", Match: []string{"prod"}, Message: "No."})); err != nil {
		t.Fatal(err)
	}
	for given, want := range map[string]string{`{}`: `No. (The call leaves "env" to its default`, `{"env":"dev"}`: "ran on dev"} {
		if result, err := m.Call(t.Context(), "deploy", []byte(given)); err != nil || !strings.HasPrefix(result.Text(), want) {
			t.Errorf("%s gave %+v, %v", given, result, err)
		}
	}
}
