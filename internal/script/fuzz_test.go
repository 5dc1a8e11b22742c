package script_test

import (
	"encoding/json"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/script"
)

func decode(text []byte) (value any, err error) {
	decoder := json.NewDecoder(strings.NewReader(string(text)))
	decoder.UseNumber()
	err = decoder.Decode(&value)
	return value, err
}

// sameValue wants an integer's digits kept. Any other number is a double in JavaScript.
func sameValue(sent, got any) bool {
	switch sent := sent.(type) {
	case map[string]any:
		got, ok := got.(map[string]any)
		return ok && maps.EqualFunc(sent, got, sameValue)
	case []any:
		got, ok := got.([]any)
		return ok && slices.EqualFunc(sent, got, sameValue)
	case json.Number:
		got, _ := got.(json.Number)
		if !strings.ContainsAny(string(sent), ".eE") && sent != "-0" {
			return sent == got
		}
		x, _ := sent.Float64()
		y, err := got.Float64()
		return math.IsInf(x, 0) || err == nil && x == y
	}
	return sent == got
}

// FuzzValueComesBack sends a value into a script, through a tool, and out as its result.
func FuzzValueComesBack(f *testing.F) {
	f.Add(`{"__proto__": {"toJSON": 1}, "then": [null, -9007199254740993, 0.10, 1e21, "\u0000\ud83d\ude00\u2028"], "": false}`)
	f.Add(`123456789012345678901234567890`)
	f.Fuzz(func(t *testing.T, text string) {
		if text = strings.TrimSpace(text); text == "" || rawjson.Check([]byte(text), 50) != nil {
			return
		}
		result, err := script.Run(t.Context(), script.Script{Code: `return (await call_tool("echo", {input})).input`, Input: []byte(text), Limits: limits(), Call: tools})
		sent, _ := decode([]byte(text))
		if got, fault := decode(result.Value); err != nil || fault != nil || !sameValue(sent, got) {
			t.Errorf("got %s, %v", result.Value, err)
		}
	})
}

// FuzzTextComesBack has a script print and throw a text. Each must come out whole,
// or cut at a character once it is long.
func FuzzTextComesBack(f *testing.F) {
	f.Add("a\x00b\n{\"kind\":\"return\"}\n", uint16(1))
	f.Add("a😀", uint16(3000))
	f.Fuzz(func(t *testing.T, part string, times uint16) {
		const long = 8 << 10
		if !utf8.ValidString(part) || len(part)*int(times) > 16*long {
			return
		}
		text := strings.Repeat(part, int(times))
		result, err := script.Run(t.Context(), script.Script{Code: `console.log(input); throw input`, Input: rawjson.Quote(text), Limits: limits(), Call: tools})
		thrown, ok := errors.AsType[*script.Error](err)
		if !ok || thrown.Limit != "" {
			t.Fatalf("it ended with %v", err)
		}
		log, _, _ := strings.Cut(result.Log, "\n(console.log is cut here)\n")
		for name, got := range map[string]string{"log": strings.TrimSuffix(log, "\n"), "error": thrown.Message} {
			if !utf8.ValidString(got) || !strings.HasPrefix(text, strings.TrimSuffix(got, "\uFFFD")) || len(got) < min(len(text), long-utf8.UTFMax) || len(got) > 3*long {
				t.Errorf("the %s has %d bytes of %d, and ends in %q", name, len(got), len(text), got[max(len(got)-20, 0):])
			}
		}
	})
}
