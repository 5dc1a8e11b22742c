package guardrail

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func TestSieveAgreesWithASearchForEachWord(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var rules []guardrail
		for _, word := range rapid.SliceOfN(rapid.StringMatching(`[abK_@]{3,5}`), 1, 8).Draw(t, "words") {
			rules = append(rules, replace(word, ""))
		}
		f, data := filter(t, rules...), []byte(rapid.StringMatching("[abkABK_@`\x7fé]{0,60}").Draw(t, "data"))
		var whole scannedText
		whole.resetJSON(data)
		digest := newSieve(f.Rules).digest(data)
		for _, rule := range f.Rules {
			if r := rule.replacers[0]; r.mayMatch(digest) != r.mayMatch(whole) {
				t.Fatalf("%s in %q: the sieve says %v", r, data, r.mayMatch(digest))
			}
		}
	})
}

func TestLargeResultsHideNoSecret(t *testing.T) {
	for _, f := range []*Filter{filter(t, password()), filter(t, password(), replace("@", ""))} {
		for _, word := range []string{"password", "PASSword", `p\u0061ssword`, `pa\u017Fsword`, "pa\u017fsword"} {
			for shift := range sieveStep {
				value := `"` + strings.Repeat("x", sieveFrom+shift) + word + ` hunter2"`
				reply, err := deliver(f, &service.Reply{Result: rawjson.Object{{Name: "structuredContent", Value: []byte(value)}}}, nil)
				if err != nil || strings.Contains(string(reply.Result.JSON()), "hunter2") {
					t.Errorf("%s after %d bytes was delivered: %v", word, sieveFrom+shift, err)
				}
			}
		}
	}
}
