package guardrail

import (
	"bytes"
	"encoding/binary"
	"slices"
)

// A sieve finds in one pass which of many words a large text holds, in any
// case. A search for each word in turn would cost many times the relaying.
type sieve struct {
	words []string
	// starts marks the hashes of the words' first three bytes.
	starts [1 << 14]byte
}

// sieveFrom is the size of text from which a sieve repays its making.
const sieveFrom = 8 << 10

// newSieve takes the words that the rules need. It returns nil if one is too short.
func newSieve(rules []*ResultRule) *sieve {
	s := new(sieve)
	for _, rule := range rules {
		for _, r := range rule.replacers {
			s.words = append(s.words, r.needs...)
		}
	}
	for _, word := range s.words {
		if len(word) < 3 {
			return nil
		}
		s.starts[hashStart(start([]byte(word)))] = 1
	}
	return s
}

// eitherCase has the bit of each byte in which the cases of a letter differ.
const eitherCase = 0x2020202020202020

func start(text []byte) uint64 {
	return uint64(text[0]) | uint64(text[1])<<8 | uint64(text[2])<<16 | eitherCase
}

// hashStart hashes the low three bytes.
func hashStart(w uint64) uint32 { return uint32(w) * 0x9e3779_00 >> 18 }

// digest stands in for encoded JSON in [Pattern.mayMatch], for the sieve's own
// rules: it is the words that the JSON holds.
func (s *sieve) digest(data []byte) scannedText {
	missing := slices.Clone(s.words)
	var found []byte
	for i := 0; i < len(data) && len(missing) > 0; i += sieveStep {
		i = s.skip(data, i)
		for at := i; at < min(i+sieveStep, len(data)); at++ {
			if at+3 > len(data) || s.starts[hashStart(start(data[at:]))] == 0 {
				continue
			}
			missing = slices.DeleteFunc(missing, func(word string) bool {
				here := data[at]|0x20 == word[0]|0x20 && bytes.EqualFold(data[at:min(at+len(word), len(data))], []byte(word))
				if here {
					found = append(append(found, word...), 0)
				}
				return here
			})
		}
	}
	return scannedText{lower: found, opaque: escapesLetters(data) || bytes.ContainsRune(data, longS) || bytes.ContainsRune(data, kelvin)}
}

// sieveStep is how many starts of three bytes there are in eight.
const sieveStep = 6

// skip passes over the steps in which no word starts, up to the last few bytes.
func (s *sieve) skip(data []byte, i int) int {
	for t := &s.starts; i+8 <= len(data); i += sieveStep {
		w := binary.LittleEndian.Uint64(data[i:i+8:len(data)]) | eitherCase
		if t[hashStart(w)]|t[hashStart(w>>8)]|t[hashStart(w>>16)]|t[hashStart(w>>24)]|t[hashStart(w>>32)]|t[hashStart(w>>40)] != 0 {
			break
		}
	}
	return i
}
