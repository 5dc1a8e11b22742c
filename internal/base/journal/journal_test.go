package journal

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/base/secret"
)

func read(t *testing.T, j *Journal, from Cursor) Excerpt {
	t.Helper()
	j.written = time.Time{}
	e, err := j.Read(t.Context(), from)
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestStreamsKeepSecretsWhole(t *testing.T) {
	j, sent := New(), secret.NewSent("***")
	sent.Add(true, "first-line\nsecond-line")
	a, b := j.Stream(sent), j.Stream(nil)
	fmt.Fprint(a, "key first-")
	fmt.Fprint(b, "other\n", strings.Repeat("x", margin+1), "\n")
	fmt.Fprint(a, "line\nsecond-line\nlast")
	a.Flush()
	e := read(t, j, Cursor{})
	if want := "other\n(a line of over 64 KiB is not shown)\nkey ***\nlast\n"; e.Text != want || e.Skipped {
		t.Errorf("got %q, want %q", e.Text, want)
	}
	fmt.Fprintln(b, "new")
	if got := read(t, j, e.Next).Text; got != "new\n" {
		t.Errorf("after the cursor came %q", got)
	}
}

func TestNoEdgeShowsPartOfASecret(t *testing.T) {
	block := regexp.MustCompile(`(?s)BEGIN.*?END`)
	redact := func(text string) string { return block.ReplaceAllString(text, "***") }
	j := New()
	for i := range 5000 {
		fmt.Fprintf(j, "line %d\nBEGIN\n%sEND\n", i, strings.Repeat("hidden\n", 1+i%40))
		if i%97 != 0 {
			continue
		}
		e := read(t, j, Cursor{})
		text := e.Redact(redact).Text
		if strings.Contains(text, "hidden") || !strings.HasSuffix(text, fmt.Sprintf("line %d\n***\n", i)) {
			t.Fatalf("at %d it shows %.60q", i, text)
		}
		if len(e.Text) > mostShown || len(j.text) > kept+margin || e.Skipped != (j.end() > mostShown) {
			t.Fatalf("at %d it shows %d bytes of %d, and skipped is %v", i, len(e.Text), len(j.text), e.Skipped)
		}
	}
	first := Excerpt{Text: "a\nBEGIN\nhidden\n", After: "END\nb\n"}.Redact(redact)
	second := Excerpt{Before: "a\nBEGIN\nhidden\n", Text: "END\nb\n"}.Redact(redact)
	if got := first.Text + second.Text; got != "a\n***\nb\n" {
		t.Errorf("a follower got %q", got)
	}
}
