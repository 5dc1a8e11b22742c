package rawjson

import (
	"encoding/binary"
	"math/bits"
)

// This file finds the end of a valid value, which is most of what relaying a
// large result costs, in well under half of jsontext's time. It only accepts
// or declines: whatever it declines goes to jsontext, which has the last word
// and explains the fault. FuzzGrammar holds it to encoding/json's grammar.

// declined stands for an offset. No byte is there, so each later step declines too.
const declined = -1

// at returns data[i], or outside data a zero byte, which JSON allows nowhere.
func at(data []byte, i int) byte {
	if uint(i) < uint(len(data)) {
		return data[i]
	}
	return 0
}

func is(data []byte, i int, c byte) bool { return uint(i) < uint(len(data)) && data[i] == c }

// skipValue returns the offset after the value that starts at data[i]. It
// allows duplicate names and invalid UTF-8, and declines deep nesting. Common
// tokens are read with no call that is not inlined, which saves a third of the time.
//
//nolint:gocognit // the whole grammar is one loop, for that reason
func skipValue(data []byte, i int) int {
	// Each open container is a bit above a leading 1: set for an object.
	for open, named := uint64(1), false; ; {
		if named {
			if !is(data, i, '"') {
				if i = skipSpace(data, i); !is(data, i, '"') {
					return declined
				}
			}
			if i = skipPlain(data, i+1); is(data, i, '"') && is(data, i+1, ':') {
				i += 2
			} else {
				i = skipColon(data, skipString(data, i))
			}
		}
		switch c := at(data, i); {
		case c == '"':
			if i = skipPlain(data, i+1); is(data, i, '"') {
				i++
			} else {
				i = skipString(data, i)
			}
		case '1' <= c && c <= '9':
			if i = skipDigits(data, i); is(data, i, '.') || at(data, i)|0x20 == 'e' {
				i = skipFraction(data, i)
			}
		case c == '{' || c == '[':
			if i = skipSpace(data, i+1); is(data, i, closing(c)) {
				i++
				break
			}
			if open >= 1<<63 {
				return declined
			}
			if open, named = open<<1, c == '{'; named {
				open |= 1
			}
			continue
		case c == 't':
			i = skipWord(data, i, "true")
		case c == 'f':
			i = skipWord(data, i, "false")
		case c == 'n':
			i = skipWord(data, i, "null")
		case c == '0':
			i = skipFraction(data, i+1)
		case c == '-' && is(data, i+1, '0'):
			i = skipFraction(data, i+2)
		case c == '-':
			i = skipFraction(data, skipDigits(data, i+1))
		case isSpace(c):
			i, named = skipSpace(data, i+1), false
			continue
		default:
			return declined
		}
		for ; open != 1 && !is(data, i, ','); i++ {
			if c := at(data, i); c == "]}"[open&1] {
				open >>= 1
			} else if !isSpace(c) {
				return declined
			}
		}
		if open == 1 {
			return i
		}
		i, named = i+1, open&1 == 1
	}
}

// skipName goes from a member's name to the start of its value.
func skipName(data []byte, i int) int {
	if !is(data, i, '"') {
		return declined
	}
	return skipColon(data, skipString(data, i+1))
}

func skipColon(data []byte, i int) int {
	if i = skipSpace(data, i); !is(data, i, ':') {
		return declined
	}
	return skipSpace(data, i+1)
}

func closing(opening byte) byte { return opening + 2 } // true of both { and [ in ASCII

func isSpace(c byte) bool { return c == ' ' || (c < ' ' && (c == '\n' || c == '\t' || c == '\r')) }

func skipSpace(data []byte, i int) int {
	for uint(i) < uint(len(data)) && isSpace(data[i]) {
		i++
	}
	return i
}

// skipPlain goes eight bytes at a time to the next quote, backslash or control
// character. It may stop short within the last eight bytes of data.
func skipPlain(data []byte, i int) int {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	for ; i+8 <= len(data); i += 8 {
		// Flipping bit 1 puts the quote next to the control characters, below '!'.
		word := binary.LittleEndian.Uint64(data[i : i+8 : len(data)])
		if special := ((word ^ 2*ones - '!'*ones) | (word ^ '\\'*ones - ones)) &^ word & highs; special != 0 {
			return i + bits.TrailingZeros64(special)/8
		}
	}
	return i
}

// skipString starts anywhere after the opening quote, but not within an escape.
func skipString(data []byte, i int) int {
	for ; ; i = skipPlain(data, i) {
		switch c := at(data, i); {
		case c == '"':
			return i + 1
		case c == '\\' && (is(data, i+1, '"') || is(data, i+1, 'n')):
			i += 2
		case c == '\\':
			if i = skipEscape(data, i+1); i < 0 {
				return declined
			}
		case c < ' ':
			return declined
		default:
			i++
		}
	}
}

func skipEscape(data []byte, i int) int {
	switch at(data, i) {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		for n := 1; n <= 4; n++ {
			if c := at(data, i+n); c-'0' > 9 && c|0x20-'a' > 5 {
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

// skipFraction skips whatever follows a number's whole part.
func skipFraction(data []byte, i int) int {
	if is(data, i, '.') {
		i = skipDigits(data, i+1)
	}
	if at(data, i)|0x20 == 'e' {
		if i++; is(data, i, '+') || is(data, i, '-') {
			i++
		}
		return skipDigits(data, i)
	}
	return i
}

func skipDigits(data []byte, start int) int {
	i := start
	for uint(i) < uint(len(data)) && data[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return declined
	}
	return i
}
