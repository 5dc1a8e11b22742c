package guardrail

import (
	"bytes"
	"slices"
)

// A scannedText is text prepared for matching many patterns. Most are ruled out by a
// search for a word that they need, which is far quicker than running them.
type scannedText struct {
	value, lower []byte
	aligned      bool // lower has its ASCII at the same offsets as value
	opaque       bool // nothing can be ruled out
}

// newScannedText prepares a string.
func newScannedText(value string) scannedText {
	both := append(make([]byte, 0, 2*len(value)), value...)
	t := scannedText{lower: both[len(both):]}
	t.Reset(both)
	return t
}

// Reset prepares a value in the memory of the last one. The value must not
// change while the text is in use.
func (t *scannedText) Reset(value []byte) {
	lower := append(reuse(t.lower, len(value)), value...)
	for i, c := range lower {
		if 'A' <= c && c <= 'Z' {
			lower[i] += 'a' - 'A'
		}
	}
	*t = scannedText{value: value, lower: lower, aligned: true}
	// The long s and the Kelvin sign are the only others that match an ASCII letter.
	for _, pair := range [][2]string{{"\u017f", "s"}, {"\u212a", "k"}} {
		if bytes.Contains(t.lower, []byte(pair[0])) {
			t.lower, t.aligned = bytes.ReplaceAll(t.lower, []byte(pair[0]), []byte(pair[1])), false
		}
	}
}

// resetJSON is Reset for encoded JSON, so that [Pattern.mayMatch] answers for
// every string inside it.
func (t *scannedText) resetJSON(data []byte) {
	t.Reset(data)
	for rest, found := t.lower, true; found && !t.opaque; {
		if _, rest, found = bytes.Cut(rest, []byte(`\u`)); len(rest) >= 4 {
			code := string(rest[:4])
			printable := code >= "0020" && code < "007f" && !slices.Contains([]string{"0022", "0026", "0027", "003c", "003e"}, code)
			t.opaque = printable || code == "017f" || code == "212a"
		}
	}
}

// reuse empties a buffer, or replaces it if it cannot hold so many bytes. A new
// one has some to spare, as the next rule's text may be a little longer.
func reuse(buffer []byte, size int) []byte {
	if cap(buffer) < size {
		return make([]byte, 0, size+size/16)
	}
	return buffer[:0]
}
