package guardrail

import (
	"cmp"
	"iter"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// readings yields a value as written, tidied, and line by line.
func readings(value string) iter.Seq[string] {
	return func(yield func(string) bool) {
		if !spellings(value, yield) || !strings.ContainsFunc(value, isBreak) {
			return
		}
		for line := range strings.FieldsFuncSeq(value, isBreak) {
			if !spellings(line, yield) {
				return
			}
		}
	}
}

// spellings yields text with its invisible characters left in, dropped and read as spaces.
func spellings(text string, yield func(string) bool) bool {
	if !yield(text) || !numbers(text, yield) {
		return false
	}
	if isTidy(text) {
		return true
	}
	dropped := tidy(text, "")
	return yield(dropped) && numbers(dropped, yield) && (!strings.ContainsFunc(text, isInvisible) || yield(tidy(text, " ")))
}

// isTidy is a quick test that tidy would change nothing.
func isTidy(text string) bool {
	for i := range len(text) {
		if c := text[i]; c < ' ' || c > '~' || c == ' ' && (i == 0 || i == len(text)-1 || text[i-1] == ' ') {
			return false
		}
	}
	return true
}

// tidy spells characters in their plain form, and each run of spaces as one.
func tidy(text, invisible string) string {
	var out strings.Builder
	space := false
	for _, r := range norm.NFKC.String(text) {
		switch hidden := isInvisible(r); {
		case hidden && invisible == "":
		case hidden || unicode.IsSpace(r) || isBreak(r):
			space = out.Len() > 0
		default:
			if space {
				out.WriteByte(' ')
			}
			out.WriteRune(r)
			space = false
		}
	}
	return out.String()
}

// isBreak picks what ends a line for a terminal, for Python or for C.
func isBreak(r rune) bool {
	return r == 0 || '\n' <= r && r <= '\r' || 0x1c <= r && r <= 0x1e || r == 0x85 || r == 0x2028 || r == 0x2029
}

func isInvisible(r rune) bool {
	if r < 0xa0 {
		return unicode.IsControl(r) && !unicode.IsSpace(r)
	}
	return unicode.In(r, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}

// keyPath splits a key at its dots, in the spelling that all its variants
// share: decoders differ on case, and on - and _ between words.
func keyPath(key string) []string {
	if !isTidy(key) {
		key = tidy(key, "")
	}
	path := strings.Split(strings.ToLower(strings.ToUpper(key)), ".")
	for i, name := range path {
		if plain, place := CutPlace(name); place != "" {
			path[i] = joined(plain) + placeMark + place
			continue
		}
		path[i] = joined(name)
	}
	return path
}

// CutPlace splits id__path, which a clash has made of an API's parameter id. Any
// other name has no place.
func CutPlace(name string) (plain, place string) {
	if at := strings.LastIndex(name, "__"); at > 0 && slices.Contains([]string{"path", "query", "header", "cookie"}, name[at+2:]) {
		return name[:at], name[at+2:]
	}
	return name, ""
}

// placeMark stands between a parameter's name and its place.
const placeMark = "\x00"

// joined drops the marks in which spellings of a name differ, so that page[size]
// is also the page_size_ that an API's tool makes of it.
func joined(name string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || r == '[' || r == ']' || r == '$' {
			return -1
		}
		return r
	}, name), name)
}

// overlap is how many steps a rule's path and a key's have in common, or zero
// if they differ before one of them ends.
func overlap(steps, key []string) int {
	if n := min(len(steps), len(key)); slices.EqualFunc(steps[:n], key[:n], fits) {
		return n
	}
	return 0
}

func fits(step, key string) bool {
	if step == key || step == "*" {
		return true
	}
	name, place, placed := strings.Cut(key, placeMark)
	return placed && (step == name || step == name+place) || strings.Replace(step, placeMark, "", 1) == key
}

// numbers yields the other spellings of a number: the exact one, and for a
// long fraction, the value that a tool gets if it reads it as a float.
func numbers(text string, yield func(string) bool) bool {
	const exactDigits, maxDigits = 15, 800
	plain := rawjson.PlainNumber(text)
	if plain != text && !yield(plain) {
		return false
	}
	if len(plain) > exactDigits && len(plain) < maxDigits && strings.Trim(plain, "-0123456789") == "." {
		if x, err := strconv.ParseFloat(plain, 64); err == nil {
			return yield(rawjson.PlainNumber(strconv.FormatFloat(x, 'f', -1, 64)))
		}
	}
	return true
}

// booleans are the words that lenient tools, such as Pydantic's, take for a boolean.
func booleans(word string) []string {
	switch word {
	case "true":
		return []string{"1", "t", "y", "yes", "on"}
	case "false":
		return []string{"0", "f", "n", "no", "off"}
	}
	return nil
}

// FoldKey is the spelling that all the variants of an argument's name share.
func FoldKey(key string) string {
	folded, _, _ := strings.Cut(strings.Join(keyPath(key), "."), placeMark)
	return folded
}
