package guardrail

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

type guardrail = service.ResultGuardrail

func replace(match, with string) guardrail {
	return guardrail{Type: "replace", Match: []string{match}, Replace: with}
}

func password() guardrail { return replace(`(?i)(password\s+)\S+`, `\1[X]`) }

type fataler interface{ Fatal(...any) }

func filter(t fataler, guardrails ...guardrail) *Filter {
	f := &Filter{MaxSize: 64 << 20}
	for i, g := range guardrails {
		rule, err := CompileResult(fmt.Sprint("rule ", i), g)
		if err != nil {
			t.Fatal(err)
		}
		f.Rules = append(f.Rules, rule)
	}
	return f
}

func deliver(f *Filter, reply *service.Reply, err error) (*service.Reply, error) {
	next := func(context.Context, *service.Request) (*service.Reply, error) { return reply, err }
	return f.Wrap(next)(context.Background(), &service.Request{Method: service.CallTool})
}

func TestRewrites(t *testing.T) {
	for _, c := range []struct {
		rule         guardrail
		result, want string
	}{
		{password(), `{"content":[{"type":"resource","resource":{"text":"password a"}}],"_meta":{"password b":null,"n":9007199254740993}}`,
			`{"content":[{"type":"resource","resource":{"text":"password [X]"}}],"_meta":{"password [X]":null,"n":9007199254740993}}`},
		{password(), `{"contents":[{"blob":"cGFzc3dvcmQgYQ=="},{"blob":"AHBhc3N3b3JkIGE="}]}`, `{"contents":[{"blob":"cGFzc3dvcmQgW1hd"},{"blob":"AHBhc3N3b3JkIGE="}]}`},
		{password(), `{"content":[{"text":"{\"a\":\"password\\tb\", \"c\":1}"}]}`, `{"content":[{"text":"{\"a\":\"password\\t[X]\", \"c\":1}"}]}`},
		{password(), `{"content":[{"text":"[info] password a"}]}`, `{"content":[{"text":"[info] password [X]"}]}`},
		{replace(`\d{4} \d{4}`, "X"), `{"content":[{"text":"[1] 4111 1111"}]}`, `{"content":[{"text":"[1] X"}]}`},
		{password(), `{"content":[{"text":"[1]\n[\"password\\tb\"]"}]}`, `{"content":[{"text":"[1]\n[\"password\\t[X]\"]"}]}`},
		{replace(`text|type`, "X"), `{"content":[{"type":"text","text":"text"}],"isError":false}`, `{"content":[{"type":"text","text":"X"}],"isError":false}`},
		{replace(`\d{16}`, "X"), `{"structuredContent":{"card":4111111111111111}}`, `{"structuredContent":{"card":"X"}}`},
		{replace(`\w+@x`, "X"), `{"structuredContent":{"a@x":1,"b@x":2}}`, `{"structuredContent":{"X":1,"X (2)":2}}`},
		{replace(`("pin": )"[^"]*"`, `\1"X"`), `{"structuredContent":{"pin":"1","b":"2"}}`, `{"structuredContent":{"pin":"X","b":"2"}}`},
		{replace(`"keys":\[.*?\]`, `"keys":[]`), `{"structuredContent":{"keys":[1,2]}}`, `{"structuredContent":{"keys":[]}}`},
	} {
		result, _ := rawjson.Parse([]byte(c.result))
		reply, err := deliver(filter(t, c.rule), &service.Reply{Result: result}, nil)
		if err != nil || string(reply.Result.JSON()) != c.want {
			t.Errorf("%s: %v\n got %s\nwant %s", c.rule.Match, err, rawjson.Marshal(reply), c.want)
		}
		if string(result.JSON()) != c.result {
			t.Errorf("the service's own reply became %s", result.JSON())
		}
	}
}

// Rules share buffers, and none may see what another left in them.
func TestRulesTogetherAgreeWithEachInTurn(t *testing.T) {
	all := []guardrail{replace(`a+`, "bb"), replace(`b`, `c"`), replace(`(?i)C`, ""), replace(`("k": ?)"\w*"`, `\1"a"`), replace(`\d`, "A\n")}
	rapid.Check(t, func(t *rapid.T) {
		word := rapid.Map(rapid.StringMatching(`[abcC1k"\n]{0,6}`), rawjson.Quote)
		value := fmt.Appendf(nil, `{"k":%s,"l":[%s,12,{%s:%s}]}`, word.Draw(t, "k"), word.Draw(t, "l"), word.Draw(t, "key"), word.Draw(t, "value"))
		want := service.Structured(value)
		want.Result = want.Result.With("contents", fmt.Appendf(nil, `[{"blob":%s}]`, rawjson.Marshal(value)))
		rules := rapid.SliceOfN(rapid.SampledFrom(all), 2, 6).Draw(t, "rules")
		got, err := deliver(filter(t, rules...), want, nil)
		for _, rule := range rules {
			want, _ = deliver(filter(t, rule), want, nil)
		}
		if err != nil || string(got.Result.JSON()) != string(want.Result.JSON()) {
			t.Fatalf("got %s, %v; want %s", rawjson.Marshal(got), err, rawjson.Marshal(want))
		}
	})
}

func TestRulesRunInOrder(t *testing.T) {
	limit, withhold := guardrail{Type: "limit", Limit: 80, Message: "big"}, guardrail{Type: "regex", Match: []string{"aaa"}, Message: "no"}
	for want, rules := range map[string][]guardrail{
		"password [X]": {password(), withhold, limit}, "big": {limit, password()}, "no": {withhold, password()},
	} {
		reply, err := deliver(filter(t, rules...), service.Text("password "+strings.Repeat("a", 99)), nil)
		if err != nil || reply.Text() != want || reply.Failed() != (len(want) < 4) {
			t.Errorf("got %s, %v; want %s", rawjson.Marshal(reply), err, want)
		}
	}
}

type keeper struct{}

func (keeper) Keep(_ context.Context, _ *service.Request, result *service.Reply, limit int) (*service.Reply, error) {
	return service.Text(fmt.Sprint("kept ", result.Text(), " over ", limit)), nil
}

func TestKeeperGetsEveryRedaction(t *testing.T) {
	f := filter(t, guardrail{Type: "limit", Limit: 5, Keep: true}, password())
	if reply, _ := deliver(f, service.Text("password a"), nil); !reply.Failed() {
		t.Errorf("with no keeper: %s", reply.Text())
	}
	f.Keeper = keeper{}.Keep
	if reply, _ := deliver(f, service.Text("password a"), nil); reply.Text() != "kept password [X] over 5" {
		t.Error(reply.Text())
	}
}

func TestErrorsQuestionsAndNoticesAreCovered(t *testing.T) {
	f := filter(t, password(), guardrail{Type: "regex", Match: []string{"drop"}})
	_, err := deliver(f, nil, &service.Error{Code: 7, Message: "password a", Data: []byte(`["password b"]`)})
	if got := string(rawjson.Marshal(service.AsError(err))); got != `{"code":7,"message":"password [X]","data":["password [X]"]}` {
		t.Error(got)
	}
	if _, err := deliver(f, nil, context.Canceled); !errors.Is(err, context.Canceled) {
		t.Errorf("a clean error became %v", err)
	}
	reply, _ := deliver(f, &service.Reply{Questions: map[string]service.Question{"q": {Params: []byte(`{"message":"password a"}`)}}}, nil)
	if got := string(reply.Questions["q"].Params); got != `{"message":"password [X]"}` {
		t.Error(got)
	}
	var heard []string
	_, _ = f.Wrap(func(_ context.Context, req *service.Request) (*service.Reply, error) {
		req.Notify(service.NewProgress(1, 2, "password a"))
		req.Notify(service.NewProgress(2, 2, "drop this"))
		return service.Text(""), nil
	})(t.Context(), &service.Request{Sink: func(n service.Notice) { heard = append(heard, string(n.Params.JSON())) }})
	if len(heard) != 1 || heard[0] != `{"progress":1,"total":2,"message":"password [X]"}` {
		t.Error(heard)
	}
}

func TestNothingIsDeliveredIfARuleFails(t *testing.T) {
	growing := filter(t, replace(`.`, "0123456789"))
	growing.MaxSize = 100
	for name, f := range map[string]*Filter{"broken JSON": filter(t, replace(`"keys":\[`, "")), "growth": growing, "panic": {Rules: []*ResultRule{nil}}} {
		if reply, err := deliver(f, service.Structured([]byte(`{"keys":[["hunter2"]]}`)), nil); reply != nil || err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, %v", name, reply, err)
		}
	}
}

func TestNoNestingOrEncodingHidesASecret(t *testing.T) {
	f := filter(t, password())
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		value := `"` + pick("", `a\n`) + pick("password", "PASSWORD", `p\u0061ssword`, `pa\u017fsword`) + pick(" ", `\t`, `\u00a0`, "\u2003") + `hunter2"`
		if rapid.Bool().Draw(t, "key") {
			value = "{" + value + ":0}"
		}
		for range rapid.IntRange(0, 6).Draw(t, "depth") {
			if wrap := pick(`[1,%s]`, `{"type":%s,"l":null}`, "string"); wrap == "string" {
				value = string(rawjson.Quote(value))
			} else {
				value = fmt.Sprintf(wrap, value)
			}
		}
		reply, err := deliver(f, service.Structured([]byte(value)), nil)
		if err != nil || strings.Contains(string(reply.Result.JSON()), "hunter2") || reply.Text() != string(reply.Value()) {
			t.Fatalf("%s became %s, %v", value, rawjson.Marshal(reply), err)
		}
	})
}

// Whatever the content, it stays JSON, and its text keeps nothing that the rule is against.
func FuzzRewrite(f *testing.F) {
	f.Add([]byte(`[{"type":"text","_meta":{"a1":[2]},"blob":"YTE=","text":"{\"a@\":\"1\"}"}]`))
	f.Add([]byte(`[{"type":"text","text":"[\"@\" @"}]`))
	rules := filter(f, replace(`a|\d`, `"\\`), replace(`@`, ""))
	f.Fuzz(func(t *testing.T, content []byte) {
		result, err := rawjson.Parse(fmt.Appendf(nil, `{"content":%s}`, content))
		if err != nil {
			return
		}
		if reply, err := deliver(rules, &service.Reply{Result: result}, nil); err != nil || !json.Valid(reply.Result.JSON()) || strings.Contains(reply.Text(), "@") {
			t.Errorf("%s: got %s, %v", content, rawjson.Marshal(reply), err)
		}
	})
}
