package secret

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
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

func TestScrubbedJSONStaysValid(t *testing.T) {
	s := NewScrubber(Hidden, ShortestCredential, "12345", "nkey", `a"b/c`)
	for value, want := range map[string]string{
		`{"n": 123456, "12345": [1.0, "\nkey", "nkey"]}`: `{"n": "***6", "***": [1.0, "\nkey", "***"]}`,
		`"{\"k\":\"a\\\"b/c\"}"`:                         `"{\"k\":\"***\"}"`,
		`{"nkey`:                                         `"***"`,
	} {
		if got := s.JSON([]byte(value)); string(got) != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestSentTellsCredentialsFromSettings(t *testing.T) {
	fixed := NewSent(Hidden)
	fixed.AddEnv(map[string]string{"HOST": "db.internal", "DSN": "pg://app:Pa55%2Fword@db.internal/x", "API_KEY": "key-value", "TOKEN_FILE": "/etc/token"})
	fixed.AddArgs([]string{"--token", "arg-value", "--root", "/srv/docs"})
	s := fixed.Fork()
	for i := range 100 {
		s.Add(true, fmt.Sprintf("renewed-%03d", i))
	}
	const text = "db.internal Pa55/word Pa55%2Fword key-value /etc/token arg-value /srv/docs renewed-000 renewed-099"
	if got := s.InData().Text(text); got != "db.internal *** *** *** /etc/token *** /srv/docs renewed-000 ***" {
		t.Error(got)
	}
	if got := s.InErrors().Text(text); got != "*** *** *** *** *** *** /srv/docs renewed-000 ***" {
		t.Error(got)
	}
	if got := s.InData().Text("Basic YXBwOlBhNTUvd29yZA=="); got != "Basic ***" {
		t.Error("the URL's user and password, as a header has them:", got)
	}
}

func TestACleanResultIsNotCopied(t *testing.T) {
	s := NewSent(Hidden)
	s.AddHeader("Authorization", "Bearer sk-0123456789abcdef")
	result := rawjson.Object{{Name: "content", Value: rawjson.Quote(strings.Repeat("some words ", 1000))}}
	if allocations := testing.AllocsPerRun(10, func() { s.InData().Object(result) }); allocations > 0 {
		t.Errorf("%v allocations", allocations)
	}
}
