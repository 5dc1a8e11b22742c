package guardrail

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// maxRewriteDepth bounds JSON inside strings inside JSON. Deeper JSON is read as text.
const maxRewriteDepth = 8

// errProse is for text such as [1] 4111 1111, which only happens to be a row of
// JSON values. Lines of objects or lists are JSON.
var errProse = errors.New("not JSON")

// A scratch holds the buffers that are reused for every string and rule. What a
// rewriter's methods return points into them, and is valid until the next string.
type scratch struct {
	unquoted, binary, replaced []byte
	subject, key               scannedText // key is the last name, encoded
	embedding                  int
	inner                      *scratch // for the JSON in a string
}

// A rewriter applies one pattern to one JSON document, leaving all other bytes alone.
type rewriter struct {
	*Replacer
	*scratch
	// dataDepth is the depth from which keys and numbers are the tool's data
	// rather than the protocol's frame, or -1 while inside the frame.
	dataDepth int
	framed    bool
	frameKey  string
	renamed   map[string]string // keeps keys apart that redact to the same text
	uses      map[string]int
}

// rewrite reports whether the pattern is in the document. If so, the new
// document has taken the place of what out held.
func (s *scratch) rewrite(out *[]byte, r *Replacer, doc []byte, framed bool) (bool, error) {
	w := rewriter{Replacer: r, scratch: s, framed: framed}
	if framed {
		w.dataDepth = -1
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(doc), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for copied := 0; ; {
		old, text, matched, err := w.next(dec)
		switch end := int(dec.InputOffset()); {
		case errors.Is(err, io.EOF) && copied == 0:
			return w.acrossMembers(out, doc), nil
		case errors.Is(err, io.EOF):
			*out = append(*out, doc[copied:]...)
			return true, nil
		case err != nil:
			return false, err
		case matched:
			if copied == 0 {
				*out = reuse(*out, len(doc))
			}
			*out, _ = jsontext.AppendQuote(append(*out, doc[copied:end-len(old)]...), text) // it replaces invalid UTF-8
			copied = end
		}
	}
}

// acrossMembers applies a pattern that matches JSON syntax, such as a name and its value.
func (w *rewriter) acrossMembers(out *[]byte, doc []byte) bool {
	if w.framed || !strings.Contains(strings.ReplaceAll(w.String(), `[^"`, ""), `"`) {
		return false
	}
	w.subject.Reset(doc)
	return w.Replace(out, w.subject)
}

// next reads a token, and returns the text of the string that replaces it.
func (w *rewriter) next(dec *jsontext.Decoder) (old, text []byte, matched bool, err error) {
	depth := dec.StackDepth()
	container, count := dec.StackIndex(depth)
	isKey := container == '{' && count%2 == 0
	if w.framed && isKey && depth <= w.dataDepth {
		w.dataDepth = -1
	}
	switch kind := dec.PeekKind(); {
	case depth == 0 && count > 0 && (kind == '"' || kind == '0'):
		return nil, nil, false, errProse
	case kind != '"' && kind != '0':
		_, err := dec.ReadToken()
		return nil, nil, false, err
	}
	if old, err = dec.ReadValue(); err != nil {
		return nil, nil, false, err
	}
	if isKey {
		w.key.Reset(old)
	}
	switch inFrame := w.dataDepth < 0; {
	case isKey && inFrame:
		if w.frameKey, _ = rawjson.Unquote(old); isData(w.frameKey) {
			w.dataDepth = depth
		}
	case isKey:
		text, matched = w.name(w.unquote(old))
	case inFrame && old[0] == '"':
		text, matched = w.frameText(w.unquote(old))
	case !inFrame:
		text, matched = w.text(w.unquote(old))
		if !matched && container == '{' {
			text, matched = w.replaceValue(w.key, old)
		}
	}
	return old, text, matched, nil
}

// unquote gives the text of a string or a number.
func (s *scratch) unquote(value []byte) []byte {
	switch {
	case value[0] != '"':
		return value
	case bytes.IndexByte(value, '\\') < 0:
		return value[1 : len(value)-1]
	}
	s.unquoted, _ = jsontext.AppendUnquote(reuse(s.unquoted, len(value)), value) // it replaces invalid UTF-8
	return s.unquoted
}

// isData picks the keys of the frame under which a tool may put anything.
func isData(key string) bool { return key == "_meta" || key == "structuredContent" || key == "input" }

func (w *rewriter) name(old []byte) ([]byte, bool) {
	replaced, matched := w.plain(old)
	if !matched {
		return nil, false
	}
	name, known := w.renamed[string(old)]
	if !known {
		if w.renamed == nil {
			w.renamed, w.uses = map[string]string{}, map[string]int{}
		}
		name = string(replaced)
		if w.uses[name]++; w.uses[name] > 1 {
			name = fmt.Sprintf("%s (%d)", name, w.uses[name])
		}
		w.renamed[string(old)] = name
	}
	return []byte(name), true
}

// frameText leaves the protocol's own words alone, and looks inside base64.
func (w *rewriter) frameText(text []byte) ([]byte, bool) {
	switch w.frameKey {
	case "type", "role", "audience", "mode", "format":
		if slices.Contains(strings.Fields(frameWords), string(text)) {
			return nil, false
		}
	case "blob", "data":
		return w.blob(text)
	}
	return w.text(text)
}

const frameWords = "text image audio resource resource_link tool_use tool_result user assistant form url " +
	"object array string number integer boolean email uri date date-time"

// text rewrites a string. JSON inside it is rewritten as JSON, so that its
// escapes hide nothing and it agrees with the structured content that it repeats.
func (w *rewriter) text(text []byte) ([]byte, bool) {
	if start := bytes.TrimSpace(text); w.embedding < maxRewriteDepth && len(start) > 0 && bytes.ContainsAny(start[:1], `{["`) {
		if w.inner == nil {
			w.inner = &scratch{embedding: w.embedding + 1}
		}
		if matched, err := w.inner.rewrite(&w.replaced, w.Replacer, text, false); err == nil {
			return w.replaced, matched
		}
	}
	return w.plain(text)
}

func (w *rewriter) plain(text []byte) ([]byte, bool) {
	w.subject.Reset(text)
	matched := w.Replace(&w.replaced, w.subject)
	return w.replaced, matched
}
