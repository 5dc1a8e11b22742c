package rawjson

import (
	"strconv"
	"strings"
)

// maxPlaces bounds the zeros that an exponent may stand for.
const maxPlaces = 400

// PlainNumber spells 22.0, 2.2e1, +22 and 022 as 22, and rounds nothing. Any
// other text comes back as it is.
func PlainNumber(text string) string {
	if text == "" || text[0] > '9' || strings.Trim(text, "+-._eE0123456789") != "" {
		return text
	}
	sign, rest := "", strings.TrimPrefix(text, "+")
	if text[0] == '-' {
		sign, rest = "-", text[1:]
	}
	mantissa, exponent, scaled := strings.Cut(strings.ToLower(strings.ReplaceAll(rest, "_", "")), "e")
	whole, fraction, _ := strings.Cut(mantissa, ".")
	digits := whole + fraction
	if digits == "" || strings.Trim(digits, "0123456789") != "" {
		return text
	}
	power := 0
	if scaled {
		parsed, err := strconv.ParseInt(exponent, 10, 32)
		if power = int(parsed); err != nil && parsed == 0 { // one out of range is clamped
			return text
		}
	}
	digits = strings.TrimLeft(digits, "0")
	point := len(digits) - len(fraction) + power // how many digits stand before it
	switch digits = strings.TrimRight(digits, "0"); {
	case digits == "":
		return "0"
	case point > len(digits)+maxPlaces || point < -maxPlaces:
		return text
	case point >= len(digits):
		return sign + digits + strings.Repeat("0", point-len(digits))
	case point > 0:
		return sign + digits[:point] + "." + digits[point:]
	}
	return sign + "0." + strings.Repeat("0", -point) + digits
}
