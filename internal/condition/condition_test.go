package condition

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func input(args string) *Input {
	tool := service.NewTool(service.Definition{Name: "cfg"})
	tool.Tags = []string{"net"}
	members, _ := rawjson.Parse([]byte(args))
	return &Input{
		Caller:  service.Caller{User: "ann", Groups: []string{"ops"}, Claims: []byte(`{"dept":"it","level":3}`), Client: "editor"},
		Service: "lab", Name: "cfg", Tool: tool, Args: members, Now: time.Date(2026, 7, 1, 23, 30, 0, 0, time.UTC),
	}
}

func TestHolds(t *testing.T) {
	var compiler Compiler
	long := `{"a":[` + strings.Repeat("1,", 999) + `1]}`
	for _, c := range []struct{ when, args, want string }{
		{`args.owner in user.groups`, `{"owner":"ops"}`, "true"},
		{`args.owner != "prod"`, `{}`, `it needs "owner", which is missing`},
		{`has(args.force) && args.force`, ``, "false"},
		{`args.?force.orValue(false)`, `{"force":true}`, "true"},
		{`args.force`, `{"force":"yes"}`, "it gave a string, not true or false"},
		{`args.id == 9007199254740993`, `{"id":9007199254740992}`, "false"},
		{`args.id == 9007199254740993`, `{"id":9007199254740993.0}`, "true"},
		{`args.n % 2 == 0 && args.n > 99.5`, `{"n":1e2}`, "true"},
		{`args.n == 1`, `{"n":18446744073709551617}`, "too large to compare exactly"},
		{`1 in args.n`, `{"n":[0.5,1]}`, "true"},
		{`args.a == {"b": ["c", null]}`, `{"a":{"b":["\u0063",null]}}`, "true"},
		{`{"b": 1} == args.a && args.a != {} && size(args) == 1 && "a" in args && type(args.a) == map`, `{"a":{"b":1}}`, "true"},
		{`args.all(k, args[k] == 1) && args.exists(k, k == "b")`, `{"a":1,"b":1}`, "true"},
		{`optional.ofNonZeroValue(args.a).hasValue()`, `{"a":{}}`, "false"},
		{`args.q == 17 && !has(args.r)`, `{"a":1,"b":2,"c":3,"d":4,"e":5,"f":6,"g":7,"h":8,"i":9,"j":10,"k":11,"l":12,"m":13,"n":14,"o":15,"p":16,"q":17}`, "true"},
		{`args.a.all(x, args.a.all(y, x == y))`, long, "too much work"},
		{`args.sql.lowerAscii().startsWith("select")`, `{"sql":"SELECT 1"}`, "true"},
		{`cidr("10.0.0.0/8").containsIP(args.ip)`, `{"ip":"10.1.2.3"}`, "true"},
		{`user.name == "ann" && user.client == "editor" && user.claims.level >= 3 && !has(user.claims.x)`, ``, "true"},
		{`tool.service + tool.name == "labcfg" && "net" in tool.tags`, ``, "true"},
		{`tool.destructive && tool.open_world && !tool.read_only && !tool.idempotent`, ``, "true"},
		{`now.getHours("Europe/Berlin") == 1 && now.getDayOfWeek("Europe/Berlin") == 4`, ``, "true"},
		{`now.getHours() == 23 && now.getHours("-05:00") == 18`, ``, "true"},
		{`args.n * 1.5 > 2`, `{"n":2}`, "needs double()"},
		{`double(args.n) * 1.5 > 2`, `{"n":2}`, "true"},
		{`args.s == "$" + "{A}" && args.s.contains("${")`, `{"s":"${A}"}`, "true"},
		{`"r1" in hosts`, ``, "selects no hosts"},
	} {
		compiled, err := compiler.Compile(c.when)
		if err != nil {
			t.Fatalf("%s: %v", c.when, err)
		}
		holds, err := compiled.Holds(input(c.args))
		if got := fmt.Sprint(holds); err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %s, %v; want %s", c.when, got, err, c.want)
		}
	}
}

func TestCompileNamesTheFault(t *testing.T) {
	var compiler Compiler
	for when, want := range map[string]string{
		`"a" in user.gruops`:               "column 12 of the condition: undeclared reference to 'user.gruops' (did you mean 'user.groups'?)",
		"true &&\n arg.x == 1":             "line 2, column 2 of the condition: undeclared reference to 'arg' (did you mean 'args'?)",
		`args.env == production`:           "'production'. Put quotes around text",
		`user.name.startWith("a")`:         "did you mean 'startsWith'",
		`user.name = "a"`:                  "column 11 of the condition: Syntax error",
		`args.a = 1`:                       "Compare with ==",
		`args.a and args.b`:                "Write && for and",
		`args.a | args.b`:                  "|| for or",
		`args.a not in user.groups`:        "!(x in list)",
		`args.a == “b”`:                    "straight quotes",
		`args.a.matches("\d")`:             "Double each backslash",
		`now.hour < 6`:                     "now.getHours(",
		`user.groups == "a"`:               `"x" in user.groups`,
		`user.groups.contains("a")`:        `"x" in user.groups`,
		`args.dry-run`:                     `args["dry-run"]`,
		`args.a == "${TEAM}"`:              "${TEAM} is not expanded",
		`user.name == 3`:                   "no matching overload",
		`user.name`:                        "gives a string",
		`user.name.matches("(")`:           "invalid matches argument",
		`now.getHours("Europe/Berln") < 6`: `"Europe/Berln" is no time zone`,
	} {
		if _, err := compiler.Compile(when); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", when, err, want)
		}
	}
}

func TestReads(t *testing.T) {
	c, err := new(Compiler).Compile(`has(args.a) || args["b"] == 1 || "c" in args || args.?d.hasValue() || user.claims.e == args.a`)
	if err != nil {
		t.Fatal(err)
	}
	if r := c.Reads; !r.User || !r.Claims || !r.PerCall() || r.Tool || r.Now || !slices.Equal(r.Fields, []string{"a", "b", "c", "d"}) {
		t.Errorf("got %+v", r)
	}
}

// Whatever a caller sends, a condition gives an answer or an error.
func FuzzArguments(f *testing.F) {
	c, err := new(Compiler).Compile(`args.exists(k, args[k] == 1 || size(args[k]) > 2 || args[k].x == args)`)
	if err != nil {
		f.Fatal(err)
	}
	f.Add(`{"a":[1e999,{"x":null}],"b":{"x":-0.0}}`)
	f.Fuzz(func(t *testing.T, args string) {
		if _, err := c.Holds(input(args)); err != nil && strings.Contains(err.Error(), "internal error") {
			t.Errorf("%q: %v", args, err)
		}
	})
}

func TestDigestTellsCallersApartByWhatIsRead(t *testing.T) {
	ann := service.Caller{User: "ann", Client: "editor", Groups: []string{"a", "b"}, Claims: []byte(`{"level":1}`)}
	others := map[string]func(*service.Caller){
		"user.name":   func(c *service.Caller) { c.User = "bob" },
		"user.client": func(c *service.Caller) { c.Client = "shell" },
		"user.groups": func(c *service.Caller) { c.Groups = []string{"ab"} },
		"user.claims": func(c *service.Caller) { c.Claims = []byte(`{"level":2}`) },
	}
	var compiler Compiler
	for read := range others {
		compiled, err := compiler.Compile("size(" + read + ") > 0")
		if err != nil {
			t.Fatal(err)
		}
		for changed, change := range others {
			other := ann
			change(&other)
			want := changed == read || compiled.Reads.Name && (changed == "user.name" || changed == "user.client")
			if differ := compiled.Reads.Digest(ann) != compiled.Reads.Digest(other); differ != want {
				t.Errorf("reading %s, with another %s: digests differ = %t", read, changed, differ)
			}
		}
	}
}
