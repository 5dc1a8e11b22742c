package condition

import (
	"encoding/json"
	"fmt"
	"math/big"
	"regexp"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func compileAll(f *testing.F, texts ...string) map[string]*Condition {
	var compiler Compiler
	compiled := map[string]*Condition{}
	for _, text := range texts {
		c, err := compiler.Compile(text)
		if err != nil {
			f.Fatal(err)
		}
		compiled[text] = c
	}
	return compiled
}

func verdict(c *Condition, args string) string {
	holds, err := c.Holds(input(args))
	if err != nil {
		return "error"
	}
	return fmt.Sprint(holds)
}

// FuzzSpelling checks that a caller cannot change a verdict by how they write a
// value, or by padding that makes the condition take its paths for large inputs.
func FuzzSpelling(f *testing.F) {
	for _, value := range []string{`"pr\u006fd"`, `{"\u0078": [1e1, null], "y": true}`, `[ "prod" , 2.50 ]`, `-0.0`, `1e999`, `{}`, `"\ud83d\ude00"`} {
		f.Add(value)
	}
	conditions := compileAll(f, `args.a == "prod"`, `"prod" in args.a`, `has(args.a.x) && 10 in args.a.x`, `args.?a.?y.orValue(false)`, `size(args.a) == 1`,
		`args.a > 2`, `args.a == null`, `args.a.exists(k, k == "x")`, `args.a.startsWith("p")`, `args.a == {"y": true, "x": [10, null]}`)
	var padding strings.Builder
	for i := range fewMembers {
		fmt.Fprintf(&padding, `"pad%d": %q, `, i, strings.Repeat("x", smallInput/fewMembers))
	}
	f.Fuzz(func(t *testing.T, value string) {
		if value = strings.TrimSpace(value); len(value) > 1<<10 || value == "" || rawjson.Check([]byte(value), 20) != nil {
			return // the gateway refuses it earlier
		}
		var decoded any
		decoder := json.NewDecoder(strings.NewReader(value))
		if decoder.UseNumber(); decoder.Decode(&decoded) != nil {
			t.Fatalf("%q passed for JSON", value)
		}
		respelt, _ := json.MarshalIndent(decoded, " ", "\t")
		for text, c := range conditions {
			want := verdict(c, `{"a":`+value+`}`)
			for _, args := range []string{`{ "\u0061" : ` + string(respelt) + ` }`, `{` + padding.String() + `"a":` + value + `}`} {
				if got := verdict(c, args); got != want {
					t.Errorf("%s is %s for %s, and %s for %s", text, want, value, got, args)
				}
			}
		}
	})
}

// FuzzWholeNumbers checks that a whole number compares exactly, however it is spelt, or is an error.
func FuzzWholeNumbers(f *testing.F) {
	for _, number := range []string{"22", "2.2e1", "220E-1", "9007199254740993.0", "9007199254740992", "18446744073709551615", "18446744073709551638", "-9223372036854775809", "-0", "1e400"} {
		f.Add(number)
	}
	short := regexp.MustCompile(`^-?(0|[1-9]\d*)(\.\d+)?([eE][-+]?\d{1,3})?$`)
	bounds := []int64{0, 22, 9007199254740993, -9223372036854775807}
	var texts []string
	for _, bound := range bounds {
		texts = append(texts, fmt.Sprint("args.n == ", bound), fmt.Sprint("args.n < ", bound))
	}
	conditions := compileAll(f, texts...)
	f.Fuzz(func(t *testing.T, number string) {
		if !short.MatchString(number) {
			return
		}
		exact, ok := new(big.Rat).SetString(number)
		if !ok || !exact.IsInt() {
			return
		}
		for i, text := range texts {
			order := exact.Num().Cmp(big.NewInt(bounds[i/2]))
			want := fmt.Sprint(order == -(i % 2))
			if !exact.Num().IsInt64() && !exact.Num().IsUint64() {
				want = "error"
			}
			if got := verdict(conditions[text], `{"n":`+number+`}`); got != want {
				t.Errorf("%s is %s for %s, want %s", text, got, number, want)
			}
		}
	})
}
