package rawjson

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"
)

func FuzzPlainNumber(f *testing.F) {
	for _, seed := range []string{"-0.0", "1.50", "120e-4", "1E+3", "007", ".5", "1e", "--1", "1e-401"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if plain := PlainNumber(text); plain != text && plain != "0" {
			was, ok := new(big.Rat).SetString(strings.ReplaceAll(text, "_", ""))
			if is, _ := new(big.Rat).SetString(plain); !ok || is == nil || is.Cmp(was) != 0 || !json.Valid([]byte(plain)) {
				t.Errorf("%q became %q", text, plain)
			}
		}
	})
}
