package rawjson

import (
	"cmp"
	"strconv"
	"strings"
)

// A Decimal is a number as people write it, split into its parts.
type Decimal struct {
	Sign            string // "-" or ""
	Whole, Fraction string // digits, of which one may be empty
	Point           bool
	Exponent        string // such as "e-5", or ""
}

// ParseDecimal reads a JSON number, and also +1, 007, .5 and "5.".
func ParseDecimal(text string) (d Decimal, ok bool) {
	sign, text := cutSign(text)
	d.Sign = strings.TrimPrefix(sign, "+")
	power := "0"
	if e := strings.IndexAny(text, "eE"); e >= 0 {
		_, power = cutSign(text[e+1:])
		text, d.Exponent = text[:e], text[e:]
	}
	d.Whole, d.Fraction, d.Point = strings.Cut(text, ".")
	return d, isDigits(d.Whole+d.Fraction) && isDigits(power)
}

func cutSign(text string) (sign, rest string) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		return text[:1], text[1:]
	}
	return "", text
}

func isDigits(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// String spells the number as JSON, with the fraction and exponent as written.
func (d Decimal) String() string {
	text := d.Sign + cmp.Or(strings.TrimLeft(d.Whole, "0"), "0")
	if d.Fraction != "" {
		text += "." + d.Fraction
	}
	return text + d.Exponent
}

// maxPlaces bounds the zeros that an exponent may stand for.
const maxPlaces = 400

// PlainNumber spells 22.0, 2.2e1, +22 and 022 as 22, and rounds nothing. Any
// other text comes back as it is.
func PlainNumber(text string) string {
	if text == "" || text[0] > '9' || strings.Trim(text, "+-._eE0123456789") != "" {
		return text
	}
	d, ok := ParseDecimal(strings.ReplaceAll(text, "_", ""))
	if !ok {
		return text
	}
	var power int64
	if d.Exponent != "" {
		power, _ = strconv.ParseInt(d.Exponent[1:], 10, 32) // one out of range is clamped
	}
	sign, digits := d.Sign, strings.TrimLeft(d.Whole+d.Fraction, "0")
	point := len(digits) - len(d.Fraction) + int(power) // how many digits stand before it
	digits = strings.TrimRight(digits, "0")
	switch {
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
