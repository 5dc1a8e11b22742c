package client

import (
	"testing"

	"github.com/toolfab/toolfab/internal/schema"
)

func TestFileIsSentIntactOrRefused(t *testing.T) {
	const refused = ""
	for data, want := range map[string]string{
		"a\r\n":                 `"a\r\n"`,
		"\xef\xbb\xbfa":         `"a"`,
		"\xff\xfea\x00":         `"a"`,
		"\xfe\xff\x00a":         `"a"`,
		"\uFFFD":                "\"\uFFFD\"",
		"caf\xe9":               refused,
		"\xef\xbb\xbf\xe9":      refused,
		"\xff\xfea\x00b":        refused, // half a code unit
		"\xff\xfe\x00\xd8a\x00": refused, // half a surrogate pair
	} {
		if got, err := (file{data: []byte(data)}).value(schema.Outline{}); string(got) != want || (err != nil) != (want == refused) {
			t.Errorf("%q: got %s, %v", data, got, err)
		}
	}
}
