package results

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/toolfab/toolfab/internal/service"
)

const document = `{"items":[{"id":1,"a b":"x"},{"id":12345678901234567890},{"z":0}],"*":{"0":true}}`

func TestPick(t *testing.T) {
	for path, want := range map[string]string{
		"$": document, "items[1].id": "12345678901234567890", "items.0.id": "1", `$.items[0]["a b"]`: `"x"`, "$['*'].0": "true",
		"$.items[*].id": "[1,12345678901234567890]", "$.items[-1].*": "[0]", "$.items[2:99]": `[{"z":0}]`, "$.items[2:1]": "[]",
		"$.item": `the path finds no "item" in an object of 2 keys: "items", "*"`, "$.items[3]": `the path finds no "3" in a list of 3 items`,
		"$..id": "cannot read the path", "$.items[?(@.id)]": "cannot read the path", "$.items[0": "cannot read the path",
	} {
		got, err := pick([]byte(document), path)
		if string(got) != want && (err == nil || !strings.HasPrefix(err.Error(), want)) {
			t.Errorf("%s gave %s, %v; want %s", path, got, err, want)
		}
	}
}

func FuzzPick(f *testing.F) {
	for _, path := range []string{"$.items[*].id", `["*"]`, "items[-9:-1]", "[", "$.", "items[9223372036854775807:]"} {
		f.Add(path)
	}
	f.Fuzz(func(t *testing.T, path string) {
		if value, err := pick([]byte(document), path); err == nil && !json.Valid(value) {
			t.Errorf("%q gave %s", path, value)
		}
	})
}

// chunked is a text that loads no more than it is asked for, from as late as a store's may.
func chunked(s string, offset int) *text {
	return &text{size: len(s), start: max(offset-2*utf8.UTFMax, 0), load: func(from, to int) ([]byte, error) { return []byte(s[from:to]), nil }}
}

// readAll joins the pages of a query.
func readAll(t rapid.TB, q query, text string, limit int) (all string, err error) {
	for {
		reply, err := q.answer(context.Background(), chunked(text, q.Offset), limit)
		if err != nil {
			return "", err
		}
		var p page
		if err := json.Unmarshal(reply.Value(), &p); err != nil || (p.Next != 0 && p.Next <= q.Offset) {
			t.Fatalf("no way on from %d in %s", q.Offset, reply.Value())
		}
		if q.Grep == "" && limit >= 1000 && reply.Result.Size() > limit {
			t.Fatalf("a page has %d bytes", reply.Result.Size())
		}
		if all, q.Offset = all+p.Text, p.Next; p.Next == 0 {
			return all, nil
		}
	}
}

func TestPagesMakeUpTheText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.String().Draw(t, "text"), rapid.IntRange(1, 30).Draw(t, "times"))
		q := query{Limit: rapid.IntRange(1, 3000).Draw(t, "page")}
		if got, err := readAll(t, q, text, rapid.IntRange(1, 3000).Draw(t, "limit")); err != nil || got != text {
			t.Fatalf("read %q, %v", got, err)
		}
	})
}

func TestGrep(t *testing.T) {
	long := strings.Repeat("a", 1000)
	for _, c := range []struct{ pattern, text, want string }{
		{"(?i)^err", "ok\nError: é\nno error\nerr", "3: Error: é\n22: err\n"},
		{"^$", "a\n\nb", "2: \n"},
		{`\bab`, "cab\nx\nc ab\nb", "6: c ab\n"},
		{`ab$`, "ab ab\nabc\nx\nab", "0: ab ab\n12: ab\n"},
		{"^a", long, "0: " + long[:240] + "\n"},
		{"b", long + "b" + long + "b", fmt.Sprintf("880: %sb%s\n1881: %[1]sb\n", long[:120], long[:239])},
	} {
		for _, page := range []int{1, 20000} {
			if got, err := readAll(t, query{Grep: c.pattern, Limit: page}, c.text, 20000); err != nil || got != c.want {
				t.Errorf("%s gave %q, %v; want %q", c.pattern, got, err, c.want)
			}
		}
	}
}

func FuzzGrep(f *testing.F) {
	f.Add(`\bé+$`, "x\né é\n")
	f.Add(`a|\Qb`, strings.Repeat("世a", 200))
	f.Add(``, "\n\n")
	f.Fuzz(func(t *testing.T, pattern, text string) {
		text = strings.ToValidUTF8(text, "?")
		got, err := readAll(t, query{Grep: "(?:" + pattern + ")", Limit: 300}, text, 2000)
		if err != nil {
			return
		}
		re, want := regexp.MustCompile("(?:"+pattern+")"), false
		for line := range strings.Lines(text) {
			want = want || re.MatchString(strings.TrimSuffix(line, "\n"))
		}
		if want != (got != "") {
			t.Errorf("%q in %q gave %q", pattern, text, got)
		}
	})
}

func TestStoredVersions(t *testing.T) {
	stored, err := os.ReadFile("testdata/label-1.json")
	if err != nil {
		t.Fatal(err)
	}
	if l, err := parseLabel(string(stored)); err != nil || l.Owner != ownerOf(service.Caller{User: "ann"}) || l.Limit != 2000 {
		t.Errorf("read %+v, %v", l, err)
	}
	if _, err := parseLabel(`{"v":3}`); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer version gave %v", err)
	}
}
