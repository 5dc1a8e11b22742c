package schema

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
)

func TestLooseValidation(t *testing.T) {
	tool := service.NewTool(service.Definition{Name: "t", InputSchema: []byte(`{"type":"object","required":["n"],"properties":{` +
		`"n":{"type":"integer"},"flags":{"type":"array","items":{"type":"boolean"}},"note":{"type":"string"}}}`)})
	var in Inputs
	for args, passes := range map[string]bool{
		`{"n":5}`: true, `{"n":"5"}`: true, `{"n":5,"flags":["true"],"note":null}`: true,
		`{"n":"five"}`: false, `{"n":null}`: false, `{"n":5,"note":7}`: false, `{}`: false,
	} {
		if err := in.ValidateLoosely(tool, []byte(args)); (err == nil) != passes {
			t.Errorf("%s: %v", args, err)
		}
	}
}

func TestAnAPIsRefusalNamesTheKeyThatLiftsIt(t *testing.T) {
	var inputs Inputs
	refusal := func(validate *bool) error {
		tool := service.NewTool(service.Definition{Name: "t", InputSchema: []byte(`{"required":["n"]}`)})
		tool.Validate = validate
		return inputs.ValidateLoosely(tool, []byte("{}"))
	}
	if err := refusal(nil); err == nil || strings.Contains(err.Error(), "validate") {
		t.Errorf("a service with no such key: %v", err)
	}
	if err := refusal(new(true)); err == nil || !strings.Contains(err.Error(), "validate: false") {
		t.Errorf("an API: %v", err)
	}
	if err := refusal(new(false)); err != nil {
		t.Errorf("with validate: false: %v", err)
	}
}
