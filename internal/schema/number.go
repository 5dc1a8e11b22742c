package schema

import (
	"bytes"
	"cmp"
	"errors"
	"math/big"
	"strconv"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// maxDigits bounds the length and the exponent of a number, because exact
// arithmetic on 1e999999 takes far longer than sending it.
const maxDigits = 400

var errHuge = errors.New("the number has too many digits")

// A number is an exact JSON number.
type number struct {
	small int64
	exact *big.Rat // nil if small holds it
}

func parseNumber(raw []byte) (number, error) {
	if len(raw) > maxDigits {
		return number{}, errHuge
	}
	if !bytes.ContainsAny(raw, ".eE") {
		if n, err := strconv.ParseInt(string(raw), 10, 64); err == nil {
			return number{small: n}, nil
		}
	}
	if e := bytes.IndexAny(raw, "eE"); e >= 0 {
		if power, err := strconv.Atoi(string(raw[e+1:])); err != nil || power > maxDigits || power < -maxDigits {
			return number{}, errHuge
		}
	}
	exact, ok := new(big.Rat).SetString(string(raw))
	if !ok {
		return number{}, errors.New(string(raw) + " is not a number")
	}
	return number{exact: exact}, nil
}

func (n number) rat() *big.Rat {
	if n.exact != nil {
		return n.exact
	}
	return new(big.Rat).SetInt64(n.small)
}

func (n number) whole() bool { return n.exact == nil || n.exact.IsInt() }

func (n number) compare(m number) int {
	if n.exact == nil && m.exact == nil {
		return cmp.Compare(n.small, m.small)
	}
	return n.rat().Cmp(m.rat())
}

// A bound is one numeric keyword.
type bound struct {
	keyword string
	text    string
	value   number
}

func newBound(k rawjson.Member) (bound, error) {
	value, err := parseNumber(k.Value)
	if err == nil && k.Name == "multipleOf" && value.compare(number{}) <= 0 {
		err = errors.New("must be more than 0")
	}
	return bound{k.Name, string(k.Value), value}, err
}

func (b bound) check(n number) *Error {
	var ok bool
	var rule string
	switch order := n.compare(b.value); b.keyword {
	case "minimum":
		ok, rule = order >= 0, "at least"
	case "maximum":
		ok, rule = order <= 0, "at most"
	case "exclusiveMinimum":
		ok, rule = order > 0, "more than"
	case "exclusiveMaximum":
		ok, rule = order < 0, "less than"
	default:
		ok, rule = new(big.Rat).Quo(n.rat(), b.value.rat()).IsInt(), "a multiple of"
	}
	if ok {
		return nil
	}
	return problem("must be %s %s", rule, b.text)
}
