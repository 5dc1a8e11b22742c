package guardrail

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// rule reads "field type match", with ! before the type for an allow rule.
func rule(t interface{ Fatal(...any) }, spec string) []*CallRule {
	words := strings.SplitN(spec, " ", 3)
	kind, allow := strings.CutPrefix(words[1], "!")
	r, err := CompileCall(spec, service.Guardrail{Field: words[0], Type: kind, Match: strings.Split(words[2], ","), Allow: allow})
	if err != nil {
		t.Fatal(err)
	}
	return []*CallRule{r}
}

func TestJudge(t *testing.T) {
	for spec, cases := range map[string]struct{ rejected, passed []string }{
		"command equals reload": {
			[]string{`{"command":"RELOAD"}`, `{"command":["ok",["reload"]]}`, `{"command":{"reload":true}}`, `{"command":"ok","COMMAND":"reload"}`,
				`{"command":"ok\r reload "}`, `{"command":"re\u200bload"}`, `{"command":"ｒｅｌｏａｄ"}`, `{"command":"[\"re\\u006coad\"]"}`, `{"command":"reload\u0000x"}`},
			[]string{`{}`, `{"command":"reloaded"}`, `{"other":"reload"}`, `{"other":{"command":"reload"}}`, `{"command":null}`, `{"command":"[oops"}`},
		},
		"opts.dry_run equals false": {
			[]string{`{"opts":{"dryRun":false}}`, `{"opts":[{"dry-run":"False"}]}`, `{"opts.dry_run":false}`, `{"opts":"{\"dry_run\":false}"}`},
			[]string{`{"opts":{"dry_run":true,"x":false}}`, `{"dry_run":false}`},
		},
		"port equals 22": {
			[]string{`{"port":22}`, `{"port":2.2e1}`, `{"port":"22"}`, `{"port":" +022"}`, `{"port":"22.0"}`, `{"port":"2_2"}`, `{"port":22.00000000000000000001}`},
			[]string{`{"port":220}`, `{"port":-22}`, `{"port":"22e"}`, `{"port":"2.2.0"}`, `{"port":22e999999999999}`},
		},
		"n equals 1.50,1e3,0,9007199254740993": {
			[]string{`{"n":1.5}`, `{"n":1000}`, `{"n":-0}`, `{"n":0e999999999999}`, `{"n":9007199254740993.0}`},
			[]string{`{"n":15}`, `{"n":9007199254740992}`},
		},
		"n !equals 1.50,007,9007199254740992": {
			[]string{`{"n":9007199254740993.0}`, `{"n":1.50000000000000000001}`, `{"n":"7"}`},
			[]string{`{"n":1.50}`, `{"n":15e-1}`, `{"n":7}`, `{"n":"007"}`},
		},
		"force equals true":    {[]string{`{"force":1}`, `{"force":"Yes"}`, `{"force":"on"}`}, []string{`{"force":0}`, `{"force":false}`}},
		"pet_id !equals 1":     {[]string{`{"pet_id":1,"pet_id__path":3}`, `{"petId__query":3}`}, []string{`{"pet_id__other":3}`, `{"pet_id_path":3}`}},
		"id__path equals 3":    {[]string{`{"id__path":3}`, `{"idPath":3}`}, []string{`{"id":3}`, `{"id__query":3}`}},
		"file_path equals etc": {[]string{`{"file__path":"etc"}`}, []string{`{"file":"etc"}`}},
		"page[size] equals 9":  {[]string{`{"page[size]":9}`, `{"page_size_":9}`}, []string{`{"page[size]":1,"page[number]":9}`}},
		"$filter contains x":   {[]string{`{"$filter":"x"}`, `{"_filter":"x"}`}, []string{`{"$top":"x"}`}},
		"ids[] equals 1":       {[]string{`{"ids[]":[1]}`, `{"ids":[2,1]}`}, []string{`{"ids[]":[2]}`}},
		"argv.0 equals rm":     {[]string{`{"argv":["rm"]}`}, []string{`{"argv":["echo","rm"]}`}},
		"a.*.b equals x":       {[]string{`{"a":[{"b":"x"}]}`, `{"a":{"k":{"b":"x"}}}`}, []string{`{"a":{"b":"x"}}`}},
		"* contains password":  {[]string{`{"a":{"b":["my PASSWORD"]}}`, `{"a":{"password":1}}`}, []string{`{"password":"x"}`}},
		"host !equals r1,r2": {
			[]string{`{"host":"r3"}`, `{"host":["r1","r3"]}`, `{"host":"r1\nr3"}`, `{"host":"r1 "}`, `{"host":""}`, `{"host":"ｒ1"}`, `{"host":{"r3":"r1"}}`, `{"Host":"r3","host":"r1"}`},
			[]string{`{"host":"R1"}`, `{"host":["r1","r2"]}`, `{}`},
		},
		"cmd !regex ^show ": {[]string{`{"cmd":"show a\u2028reload"}`, `{"cmd":5}`}, []string{`{"cmd":"show a\r\nshow b\n"}`}},
	} {
		for want, all := range map[bool][]string{true: cases.rejected, false: cases.passed} {
			for _, args := range all {
				if broken, err := Judge(rule(t, spec), []byte(args)); err != nil || (broken != nil) != want {
					t.Errorf("%s on %s: rejected is %v (%v)", spec, args, broken != nil, err)
				}
			}
		}
	}
}

func TestEarliestRuleDecides(t *testing.T) {
	rules := append(rule(t, "b equals x"), rule(t, "a equals x")...)
	if broken, _ := Judge(rules, []byte(`{"a":"x","b":"x"}`)); broken != rules[0] {
		t.Errorf("got %v", broken)
	}
}

func TestJudgeRequestSeesAllThatCallersSend(t *testing.T) {
	answers := func(answer string) rawjson.Object { return rawjson.Object{{Name: "q", Value: []byte(answer)}} }
	for _, c := range []struct {
		spec     string
		req      service.Request
		rejected bool
	}{
		{"cmd equals reload", service.Request{Answers: answers(`{"action":"accept","content":{"cmd":"reload"}}`)}, true},
		{"* contains reload", service.Request{Answers: answers(`{"role":"assistant","content":[{"type":"text","text":"reload"}]}`)}, true},
		{"* !equals r1", service.Request{Answers: answers(`{"action":"accept","content":{"host":"r1"}}`)}, false},
		{"uri contains /etc", service.Request{Method: service.ReadResource, Name: "file:///%65tc/passwd"}, true},
		{"who equals root", service.Request{Method: service.Complete, Args: []byte(`{"argument":{"name":"who","value":"root"}}`)}, true},
		{"who !equals alice", service.Request{Method: service.Complete, Args: []byte(`{"argument":{"name":"who","value":"al"}}`)}, false},
	} {
		if broken, err := JudgeRequest(rule(t, c.spec), &c.req); err != nil || (broken != nil) != c.rejected {
			t.Errorf("%s on %+v: got %v, %v", c.spec, c.req, broken, err)
		}
	}
}

// spell encodes text as JSON with random case and escapes.
func spell(t *rapid.T, text string) string {
	var out strings.Builder
	for _, r := range text {
		if r >= 'a' && r <= 'z' && rapid.Bool().Draw(t, "upper") {
			r -= 'a' - 'A'
		}
		if r < ' ' || rapid.Bool().Draw(t, "escape") {
			fmt.Fprintf(&out, `\u%04x`, r)
		} else {
			out.WriteRune(r)
		}
	}
	return `"` + out.String() + `"`
}

func TestNoNestingOrEncodingHidesAValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		verb := pick("erase", "erased")
		line := pick("", " ", "\u3000") + "write" + pick(" ", "  ", "\t", "\u00a0", "\u2003", "\u200b", " \u2060") + verb + pick("", " ", "\ufeff")
		end := pick("\n", "\r\n", "\r", "\u2028", "\u0085", "\v")
		value := spell(t, pick("", "show clock"+end)+line+pick("", end+"exit"))
		for range rapid.IntRange(0, 6).Draw(t, "depth") {
			if wrap := pick(`[1,%s]`, `{"k":%s,"l":null}`, "string"); wrap == "string" {
				value = string(rawjson.Quote(value))
			} else {
				value = fmt.Sprintf(wrap, value)
			}
		}
		args := fmt.Sprintf(`{"host":"r1",%s:%s}`, spell(t, "command"), value)
		spec := pick("command", "*") + " " + pick("equals write erase", `regex (?i)^write erase$`, `regex (?i)^\s*write\s+erase\b`)
		if broken, err := Judge(rule(t, spec), []byte(args)); err != nil || (broken != nil) != (verb == "erase") {
			t.Fatalf("%s on %s: got %v, %v", spec, args, broken, err)
		}
	})
}

// Any JSON can be judged, and a denied word is found wherever the value holds it.
func FuzzJudge(f *testing.F) {
	f.Add([]byte(`{"a":[{"b":"[\"x\"]"}],"a.0":1e400}`))
	f.Add([]byte(`{"a":{"\u0078":"{\"b"}}`))
	rules, anywhere := append(rule(f, "a.*.b contains x"), rule(f, "* !regex ^.")...), rule(f, "* contains x")
	f.Fuzz(func(t *testing.T, value []byte) {
		args := rawjson.Object{{Name: "v", Value: value}}.JSON()
		if _, err := Judge(rules, value); err != nil && !errors.Is(err, errEmbedding) && json.Valid(value) {
			t.Errorf("%s: %v", value, err)
		}
		if broken, err := Judge(anywhere, args); broken == nil && err == nil && json.Valid(value) && bytes.ContainsAny(value, "xX") {
			t.Errorf("%s passed", value)
		}
	})
}

func TestDefaultsAreJudgedWhereTheyApply(t *testing.T) {
	defaults := DefaultsOf([]byte(`{"properties":{"env":{"default":"prod"},"note":{"default":null},"any":true,
		"steps":{"items":{"anyOf":[{"$ref":"#/$defs/step"},{"type":"null"}]}}},
		"$defs":{"step":{"allOf":[{"$ref":"#/$defs/step"}],"properties":{"force":{"default":true},"then":{"$ref":"#/$defs/step"}}}}}`))
	for _, c := range []struct {
		spec, args string
		rejected   bool
	}{
		{"env equals prod", ``, true},
		{"env equals prod", `{"env":null}`, true},
		{"env equals prod", `{"ENV":"dev"}`, true},
		{"env equals prod", `{"env":"dev"}`, false},
		{"env !equals dev", `{}`, true},
		{"env !equals prod", `{}`, false},
		{"note !equals x", `{}`, false},
		{"* equals prod", `{}`, false},
		{"steps.force equals true", `{}`, false},
		{"steps.force equals true", `{"steps":[{"force":false},{}]}`, true},
		{"steps.0.force equals true", `{"steps":[{"force":false},{}]}`, false},
		{"steps.then.force equals true", `{"steps":[{"then":{}}]}`, true},
	} {
		if broken, err := defaults.Judge(rule(t, c.spec), []byte(c.args)); err != nil || (broken != nil) != c.rejected {
			t.Errorf("%s on %s: got %v, %v", c.spec, c.args, broken, err)
		}
	}
}

func TestDefaultsAreFoundBehindAnyLocalReference(t *testing.T) {
	for _, input := range []string{
		`{"properties":{"old":{"default":"prod"},"env":{"$ref":"#/properties/old"}}}`,
		`{"properties":{"env":{"$ref":"#/$defs/a~1b%20c"}},"$defs":{"a/b c":{"default":"prod"}}}`,
		`{"properties":{"env":{"$ref":"#/x/1"}},"x":[true,{"oneOf":[{"default":"test"},{"default":"prod"}]}]}`,
		`{"properties":{"env":{"title":"a","title":"b","default":"prod"}}}`,
	} {
		if broken, _ := DefaultsOf([]byte(input)).Judge(rule(t, "env equals prod"), nil); broken == nil {
			t.Errorf("the default of %s was not judged", input)
		}
	}
}
