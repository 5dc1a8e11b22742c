package results

import (
	"context"
	"fmt"
	"regexp"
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
func runeStart(text string, at int) int {
	at = min(at, len(text))
	for least := max(at-utf8.UTFMax+1, 0); at > least && at < len(text) && !utf8.RuneStart(text[at]); {
		at--
	}
	return at
}

// around is how much of a long line is shown on each side of a match's start.
const around = 120

// A match is a line, or a part of a long one, in which a pattern occurs.
type match struct {
	start, end int
}

// A matcher finds a pattern line by line.
type matcher struct {
	// onward first takes one character, so that ^ and \b are not fooled by a
	// search that goes on in the middle of a line.
	fromStart, onward *regexp.Regexp
}

func newMatcher(pattern string) (m matcher, err error) {
	if _, err = regexp.Compile(pattern); err == nil {
		m.fromStart, err = regexp.Compile("(" + pattern + ")")
	}
	if err == nil {
		m.onward, err = regexp.Compile(".(" + pattern + ")")
	}
	if err != nil {
		return m, fmt.Errorf("grep is no regular expression of RE2: %w", err)
	}
	return m, nil
}

// next finds the first match that starts at or after a position. A search that
// goes on from its end misses none.
func (m matcher) next(ctx context.Context, text string, from int) (match, bool) {
	for from < len(text) && ctx.Err() == nil {
		re, base, end := m.fromStart, from, len(text)
		if i := strings.IndexByte(text[from:], '\n'); i >= 0 {
			end = from + i
		}
		if from > 0 && text[from-1] != '\n' {
			re, base = m.onward, runeStart(text, from-1)
		}
		if at := re.FindStringSubmatchIndex(text[base:end]); at != nil {
			start := base + at[2]
			return match{max(from, runeStart(text, max(start-around, 0))), runeStart(text, min(start+2*around, end+1))}, true
		}
		from = end + 1
	}
	return match{}, false
}
