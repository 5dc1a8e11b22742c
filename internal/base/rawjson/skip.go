package rawjson

import (
	"encoding/binary"
	"math/bits"
)

// This file finds the end of a valid value, which is most of what relaying a
// large result costs, in little more than half of jsontext's time. It only
// accepts or declines: whatever it declines goes to jsontext, which has the last
// word and explains the fault. FuzzGrammar holds it to encoding/json's grammar.

const declined = -1

// skipValue returns the offset after the value that starts at data[i]. It
// allows duplicate names and invalid UTF-8, and declines deep nesting.
func skipValue(data []byte, i int) int {
	// Each open container is a bit above a leading 1: set for an object.
	for open := uint64(1); i >= 0 && i < len(data); {
		switch c := data[i]; c {
		case '"':
			i = skipString(data, i+1)
		case '{', '[':
			if i = skipSpace(data, i+1); i < len(data) && data[i] == closing(c) {
				i++
				break
			}
			if open >= 1<<63 {
				return declined
			}
			if open <<= 1; c == '{' {
				open, i = open|1, skipName(data, i)
			}
			continue
		case 't':
			i = skipWord(data, i, "true")
		case 'f':
			i = skipWord(data, i, "false")
		case 'n':
			i = skipWord(data, i, "null")
		default:
			i = skipNumber(data, i)
		}
		if i, open = nextValue(data, i, open); open == 1 {
			return i
		}
	}
	return declined
}

// nextValue goes from the end of a value to the start of the next, closing
// containers on the way.
func nextValue(data []byte, i int, open uint64) (int, uint64) {
	for open != 1 && i >= 0 && i < len(data) {
		switch c := data[i]; {
		case c == ',' && open&1 == 1:
			return skipName(data, skipSpace(data, i+1)), open
		case c == ',':
			return skipSpace(data, i+1), open
		case c == "]}"[open&1]:
			open >>= 1
		case !isSpace(c):
			return declined, open
		}
		i++
	}
	return i, open
}

// skipName goes from a member's name to the start of its value.
func skipName(data []byte, i int) int {
	if i >= len(data) || data[i] != '"' {
		return declined
	}
	if i = skipString(data, i+1); i < 0 {
		return declined
	}
	if i = skipSpace(data, i); i >= len(data) || data[i] != ':' {
		return declined
	}
	return skipSpace(data, i+1)
}

func closing(opening byte) byte { return opening + 2 } // true of both { and [ in ASCII

func isSpace(c byte) bool { return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r') }

func skipSpace(data []byte, i int) int {
	for i < len(data) && isSpace(data[i]) {
		i++
	}
	return i
}

// skipString starts after the opening quote, and looks at eight bytes at a time.
func skipString(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for i >= 0 && i < len(data) {
		if i+8 <= len(data) {
			// The lowest high bit marks the first quote, backslash or control character.
			word := binary.LittleEndian.Uint64(data[i:])
			special := ((word ^ '"'*ones - ones) | (word ^ '\\'*ones - ones) | (word - ' '*ones)) &^ word & highs
			if special == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(special) / 8
		}
		switch c := data[i]; {
		case c == '"':
			return i + 1
		case c == '\\':
			i = skipEscape(data, i+1)
		case c < ' ':
			return declined
		default:
			i++
		}
	}
	return declined
}

func skipEscape(data []byte, i int) int {
	if i >= len(data) {
		return declined
	}
	switch data[i] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		for n := 1; n <= 4; n++ {
			if i+n >= len(data) || (data[i+n]-'0' > 9 && data[i+n]|0x20-'a' > 5) {
				return declined
			}
		}
		return i + 5
	}
	return declined
}

func skipWord(data []byte, i int, word string) int {
	if end := i + len(word); end <= len(data) && string(data[i:end]) == word {
		return end
	}
	return declined
}

func skipNumber(data []byte, i int) int {
	if data[i] == '-' {
		i++
	}
	if i < len(data) && data[i] == '0' {
		i++
	} else if i = skipDigits(data, i); i < 0 {
		return declined
	}
	if i < len(data) && data[i] == '.' {
		if i = skipDigits(data, i+1); i < 0 {
			return declined
		}
	}
	if i < len(data) && data[i]|0x20 == 'e' {
		if i++; i < len(data) && (data[i] == '+' || data[i] == '-') {
			i++
		}
		return skipDigits(data, i)
	}
	return i
}

func skipDigits(data []byte, start int) int {
	i := start
	for i < len(data) && data[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return declined
	}
	return i
}
