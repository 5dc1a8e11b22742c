package guardrail

import (
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// numbers yields the other spellings of a number: the exact one, and what a
// tool that reads it as a float makes of a long fraction.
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
