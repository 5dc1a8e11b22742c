package guardrail

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

func TestReplaceReadsPython(t *testing.T) {
	for _, c := range []struct{ match, replace, text, want string }{
		{`(?i)(password\s+)\S+`, `\1REDACTED`, "PASSWORD\u00a0x y", "PASSWORD\u00a0REDACTED y"},
		{`(?i)secret`, `-`, "ſecret \u212a", "- \u212a"},
		{`(?P<k>key)=\w+`, `\g<k>=$1$\n`, "key=pässe", "key=$1$\n"},
		{`(a)(b)`, `${2}$1x`, "ab", "bax"},
		{`\d{,2}\Z`, `$5`, "a١٢٣", "a١$5"},
		{`[\w-.]+@[^\S\n]`, `_`, "a-é.@\u3000", "_"},
		{`[]\s]+\Q\s\E\u00e9`, `_`, `] \sé`, "_"},
		{`a[\s\S]+?z`, `_`, "a\nz z", "_ z"},
		{`x*`, `_`, "axb", "a_b"},
	} {
		p, err := compilePattern(c.match)
		if err != nil {
			t.Fatal(err)
		}
		r, err := p.Replacer(c.replace)
		if err != nil {
			t.Fatal(err)
		}
		var got []byte
		if !r.Replace(&got, newScannedText(c.text)) || string(got) != c.want {
			t.Errorf("%s on %q: got %q, want %q", c.match, c.text, got, c.want)
		}
	}
}

func TestSpacesAreUnicode(t *testing.T) {
	space, _ := compilePattern(`^\s$`)
	other, _ := compilePattern(`^\S$`)
	for r := range rune(0x3100) {
		text, want := newScannedText(string(r)), unicode.IsSpace(r) || 0x1c <= r && r <= 0x1f
		if space.Match(text) != want || other.Match(text) == want {
			t.Errorf("%U is on the wrong side", r)
		}
	}
}

func TestCompileSaysWhatToDo(t *testing.T) {
	for source, want := range map[string]string{
		`a(?=:)`: "lookaround", `(?<!a)b`: "lookaround", `(a)\1`: "backreferences", `(?P<q>a)(?P=q)`: "backreferences",
		`(?x)a`: "RE2 does not know (?x", `*.txt`: "write .*", `(a`: "missing closing )",
	} {
		if _, err := compilePattern(source); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", source, err, want)
		}
	}
	p, _ := compilePattern(`(a)`)
	if _, err := p.Replacer(`\2`); err == nil {
		t.Error(`\2 was accepted with one group`)
	}
}

// The search for needed words must never rule out a text, or leap over a match.
func FuzzMayMatch(f *testing.F) {
	f.Add(`(?i)re(load|boot)s?|a{0,2}k`, "RELOAD\u212a")
	f.Add(`"a/<b>"\s[\S-]`, "\"a/<b>\"\n-")
	f.Add(`(?i)(ab\b)(c)?\s?`, "éAb abc xab")
	f.Fuzz(func(t *testing.T, source, text string) {
		p, err := compilePattern(source)
		if text = strings.ToValidUTF8(text, "?"); err != nil || !p.re.MatchString(text) {
			return
		}
		var encoded scannedText
		encoded.resetJSON(rawjson.Quote(string(rawjson.Quote(text))))
		if !p.mayMatch(newScannedText(text)) || !p.mayMatch(encoded) {
			t.Errorf("%q is ruled out of %q by %q", source, text, p.needs)
		}
		if got, want := slices.Collect(p.matches(newScannedText(text))), p.re.FindAllStringSubmatchIndex(text, -1); !reflect.DeepEqual(got, want) {
			t.Errorf("%q in %q: got %v, want %v", source, text, got, want)
		}
	})
}

// A replacement with no reference or escape in it comes out as it was written.
func FuzzReplacer(f *testing.F) {
	for _, seed := range []string{"plain", `\1\g<k>${1}$1`, "$", "$$ ${", `\g<`, "$k", `\`, "$00", "${+1}"} {
		f.Add(seed)
	}
	p, _ := compilePattern(`(?P<k>☃)`)
	f.Fuzz(func(t *testing.T, replacement string) {
		r, err := p.Replacer(replacement)
		if err != nil {
			return
		}
		var got []byte
		r.Replace(&got, newScannedText("☃"))
		if !strings.Contains(replacement, `\`) && !strings.Contains(string(got), "☃") && string(got) != replacement {
			t.Errorf("%q gave %q", replacement, got)
		}
	})
}
