package guardrail

import (
	"fmt"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/schema"
)

func TestOverlayLeavesNoOtherSpelling(t *testing.T) {
	for _, key := range []string{"dry_run", "DRY_RUN", "dryRun", "dry-run", `dry\u005frun`, `dry_run\u200b`, "ｄry_run", "dry_run__query", "dry_run.x"} {
		got, err := Overlay(fmt.Appendf(nil, `{"%s":false,"n":9007199254740993,"o":{"a":1,"%[1]s":false}}`, key), []byte(`{"dry_run":true,"o":{"dry_run":true}}`))
		if want := `{"n":9007199254740993,"dry_run":true,"o":{"a":1,"dry_run":true}}`; err != nil || string(got) != want {
			t.Errorf("with %s: got %s, %v", key, got, err)
		}
	}
	for _, args := range []string{`{"O":{"dry_run":false}}`, `{"o.dry_run":false}`, `{"o":"{\"dry_run\":false}"}`, `{"o":[]}`} {
		if got, err := Overlay([]byte(args), []byte(`{"o":{"dry_run":true}}`)); err == nil {
			t.Errorf("%s became %s", args, got)
		}
	}
}

func TestDeclared(t *testing.T) {
	input := schema.NewOutline([]byte(`{"properties":{"o":{"properties":{"dry":{}}}},"additionalProperties":true}`))
	for object, fault := range map[string]string{`{"o":{"dry":true}}`: "<nil>", `{"dry":true}`: `declare "dry"`, `{"o":{"Dry":true}}`: `in "o"`} {
		if got := fmt.Sprint(Declared(input, []byte(object))); !strings.Contains(got, fault) {
			t.Errorf("%s: got %s", object, got)
		}
	}
}
