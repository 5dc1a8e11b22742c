package secret

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestScrubber(t *testing.T) {
	const odd = `pä ss/"<w&rd`
	for _, c := range []struct {
		secrets    []string
		text, want string
	}{
		{nil, "plain", "plain"},
		{[]string{"", "abc"}, "abc", "abc"},
		{[]string{"admin", "admin:hunter2"}, "admin:hunter2 as admin", "*** as ***"},
		{[]string{"abcdef", "defghi"}, "<abcdefghi>", "<***>"},
		{[]string{"abab"}, "ababab", "***"},
		{[]string{"abcd"}, "abcdabcd", "******"},
		{[]string{"abcd", "x***"}, "xabcd", "x***"},
		{[]string{odd}, "?a=p%C3%A4+ss%2F%22%3Cw%26rd&b=p%C3%A4%20ss%2F%22%3Cw%26rd", "?a=***&b=***"},
		{[]string{odd}, "/p%C3%A4%20ss%2F%22%3Cw&rd/", "/***/"},
		{[]string{odd}, `["pä ss/\"<w&rd","pä ss\/\"<w&rd","pä ss/\"\u003cw\u0026rd","p\u00e4 ss/\"<w&rd"]`, `["***","***","***","***"]`},
		{WithParts("Bearer token", "a=b; session=cookie", "Api Key last"), "token, cookie, last, Bearer token", "***, ***, ***, ***"},
	} {
		for range 2 {
			s := NewScrubber(Hidden, ShortestCredential, c.secrets...)
			if got := s.Text(c.text); got != c.want || string(s.Bytes([]byte(c.text))) != c.want {
				t.Errorf("%q in %s: got %s, want %s", c.secrets, c.text, got, c.want)
			}
			slices.Reverse(c.secrets)
		}
	}
}

func TestScrubberRemovesExactlyTheBytesOfSecrets(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(size int) (text string) {
		for range size {
			text += string("abc"[random.IntN(3)])
		}
		return text
	}
	for range 500 {
		secrets, text := []string{word(2), word(3), word(4)}, word(30)
		want := []byte(text)
		for i := range text {
			for _, secret := range secrets {
				if strings.HasPrefix(text[i:], secret) {
					clear(want[i : i+len(secret)])
				}
			}
		}
		if got := NewScrubber("", 1, secrets...).Text(text); got != strings.ReplaceAll(string(want), "\x00", "") {
			t.Fatalf("%q in %s: got %s, want %q", secrets, text, got, want)
		}
	}
}
