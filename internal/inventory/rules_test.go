package inventory

import (
	"fmt"
	"strings"
	"testing"
)

func TestNoBadRuleIsSkipped(t *testing.T) {
	for rule, want := range map[string]string{
		"policy:\n    - action: deny":                                           `:4: gateway.tools.policy[0].action: "deny" is not one of allow, reject, approve`,
		"policy:\n    - action:":                                                "action: is empty",
		"policy:\n    - groups: []":                                             "groups: is empty",
		"policy:\n    -":                                                        "has an empty entry",
		"policy:\n    - action: approve":                                        "approve needs approvers",
		"policy:\n    - {action: approve, approvers: leads}":                    ":4: an approve rule needs sign-in",
		"rate_limits: [{per: 1m}]":                                              `the key "calls" is missing`,
		"guardrails:\n    - {field: a, type: regexp, match: b}":                 "Did you mean: regex?",
		"guardrails:\n    - {field: '$.a', type: regex, match: b}":              "dotted path",
		"guardrails:\n    - {field: 'a[0]', type: regex, match: b}":             "dotted path",
		"guardrails:\n    - {field: a, type: regex, match: []}":                 "needs something to match",
		"guardrails:\n    - field: a\n      type: regex\n      match: 'a(?!b)'": ":6: gateway.tools.guardrails[0].match: the pattern 'a(?!b)' does not compile: RE2 has no lookaround",
		`result_guardrails: [{type: replace, match: '(a)\1', replace: b}]`:      "no backreferences",
		`result_guardrails: [{type: replace, match: a, replace: '\1'}]`:         "names a group",
		`result_guardrails: [{type: replace, match: a}]`:                        "replace: is missing",
		`result_guardrails: [{type: regex, match: a, replace: b}]`:              "use type: replace",
		`result_guardrails: [{type: limit}]`:                                    "takes a limit",
	} {
		if _, err := load(t, "gateway:\n  tools:\n    "+rule, ""); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s:\n got %v\nwant %s", rule, err, want)
		}
	}
}

func TestPatternsAreNeverExpanded(t *testing.T) {
	inv, err := load(t, `gateway: {tools: {result_guardrails: [{type: replace, match: '(a)\${B}', replace: '${1}'}]}}`, "B=b")
	if err != nil {
		t.Fatal(err)
	}
	if rule := inv.Gateway.Tools.ResultGuardrails[0].Rule; rule.Match[0] != `(a)\${B}` || rule.Replace != "${1}" {
		t.Errorf("got %+v", rule)
	}
}

// An editor may keep its history in the same file.
func TestALargeServersFileIsAnInventory(t *testing.T) {
	history := strings.Repeat("{},", maxBrackets)
	for _, key := range []string{"mcpServers", "servers"} {
		inv, err := load(t, `{"`+key+`": {"a": {"command": "x"}}, "history": [`+history+`{}]}`, "")
		if err != nil || inv.Services["a"].Command != "x" || inv.Services["a"].At.Line != 1 {
			t.Errorf("with %s: %v", key, err)
		}
	}
}

func TestServersFileIsAnInventory(t *testing.T) {
	inv, err := load(t, `// mine
{"mcpServers": {
	"my files": {"command": "files", "args": ["${KEY}"]}, /* the next keeps its name */
	"my_files": {"url": "https://a.example/sse"},
	"fastmcp": {"command": "x"},
	"broken": {},
}}`, "KEY=hunter2")
	if err != nil {
		t.Fatal(err)
	}
	s := inv.Services
	got := fmt.Sprint(len(s), s["my_files_2"].Args, s["my_files"].Transport, s["fastmcp_2"].At, len(inv.Warnings))
	if want := "3 [hunter2]sseinventory.yaml:5 1"; got != want || strings.Contains(string(inv.Masked()), "hunter2") {
		t.Errorf("got %s, want %s; shown as %s", got, want, inv.Masked())
	}
	if inv, err := load(t, "mcpServers:\n  a: {command: x}", ""); err != nil || inv.Services["a"].Command != "x" {
		t.Errorf("as YAML: %+v, %v", inv, err)
	}
	for _, text := range []string{`{"mcpServers": {}, "gateway": {}}`, "{\"mcpServers\": {}, // c\n\"gateway\": {},}", "mcpServers: {}\ngateway: {}"} {
		if _, err := load(t, text, ""); err == nil || !strings.Contains(err.Error(), `cannot have the key "gateway"`) {
			t.Errorf("%s: got %v", text, err)
		}
	}
}
