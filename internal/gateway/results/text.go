package results

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// textOf is what a reader pages through: a result's text and that of its
// embedded resources, unless they only sum up its structured content.
func textOf(result *service.Reply) string {
	blocks, _ := rawjson.Elements(result.Result.Get("content"))
	var texts []string
	for _, raw := range blocks {
		block, _ := rawjson.Parse(raw)
		if block.Text("type") == "resource" {
			block = block.Object("resource")
		}
		if block.Get("text") != nil {
			texts = append(texts, block.Text("text"))
		}
	}
	text := strings.Join(texts, "\n")
	if value := result.Result.Get("structuredContent"); len(value) > 2*len(text) {
		text = string(value)
	}
	return text
}

// runeStart moves a position back to the start of its character.
func runeStart[T string | []byte](text T, at int) int {
	at = min(at, len(text))
	for least := max(at-utf8.UTFMax+1, 0); at > least && at < len(text) && !utf8.RuneStart(text[at]); {
		at--
	}
	return at
}

// maxReadAhead bounds what a search loads beyond what it has asked for.
const maxReadAhead = 512 << 10

// A text is loaded as it is read, from start onwards. Positions count from its
// beginning, and none before start may be asked for.
type text struct {
	size, start int
	loaded      []byte
	// load returns at least the bytes from one position up to another.
	load func(from, to int) ([]byte, error)
	// err is set if loading fails, and the text then ends with what was loaded.
	err error
}

func wholeText(s string) *text { return &text{size: len(s), loaded: []byte(s)} }

// slice returns the bytes between two positions, or up to the end.
func (t *text) slice(from, to int) []byte {
	if end := t.start + len(t.loaded); end < min(to, t.size) {
		ahead := min(len(t.loaded)/4, maxReadAhead)
		more, err := t.load(end, min(max(to, end+ahead), t.size))
		if err != nil {
			t.size, t.err = end, err
		}
		t.loaded = append(t.loaded, more...)
	}
	return t.loaded[min(from, t.size)-t.start : min(to, t.size)-t.start]
}

func (t *text) runeStart(at int) int {
	from := max(min(at, t.size)-utf8.UTFMax+1, t.start)
	return from + runeStart(t.slice(from, at+1), at-from)
}

// index returns the position of the next occurrence of sep, or the text's size.
func (t *text) index(sep []byte, from int) int {
	const step = 4 << 10
	for ; from < t.size; from += step {
		if i := bytes.Index(t.slice(from, from+step+len(sep)), sep); i >= 0 {
			return from + i
		}
	}
	return t.size
}
