package redact

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/guard/pattern"
	"github.com/toolfab/toolfab/internal/rawjson"
)

// maxEmbedding bounds JSON inside strings inside JSON. Deeper JSON is read as text.
const maxEmbedding = 8

// A rewriter applies one pattern to one JSON document, leaving all other bytes alone.
type rewriter struct {
	*pattern.Replacer
	embedding int
	// dataDepth is the depth from which keys and numbers are the tool's data
	// rather than the protocol's frame, or -1 while inside the frame.
	dataDepth int
	framed    bool
	key       []byte            // the last name, encoded
	renamed   map[string]string // keeps keys apart that redact to the same text
	uses      map[string]int
}

// rewrite returns nil if the pattern is nowhere in the document.
func rewrite(r *pattern.Replacer, doc []byte, framed bool, embedding int) ([]byte, error) {
	w := rewriter{Replacer: r, embedding: embedding, framed: framed}
	if framed {
		w.dataDepth = -1
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(doc), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out []byte
	for copied := 0; ; {
		old, replacement, err := w.next(dec)
		switch end := int(dec.InputOffset()); {
		case errors.Is(err, io.EOF) && out == nil:
			return w.acrossMembers(doc), nil
		case errors.Is(err, io.EOF):
			return append(out, doc[copied:]...), nil
		case err != nil:
			return nil, err
		case replacement != nil:
			out, copied = append(append(out, doc[copied:end-len(old)]...), replacement...), end
		}
	}
}

// acrossMembers serves a pattern that is written against JSON's own text.
func (w *rewriter) acrossMembers(doc []byte) []byte {
	if w.framed || !strings.Contains(strings.ReplaceAll(w.String(), `[^"`, ""), `"`) {
		return nil
	}
	if text, matched := w.Replace(pattern.NewText(string(doc))); matched {
		return append([]byte{}, text...)
	}
	return nil
}

// next reads a token, and returns what replaces it or nil.
func (w *rewriter) next(dec *jsontext.Decoder) (old, replacement []byte, err error) {
	depth := dec.StackDepth()
	container, count := dec.StackIndex(depth)
	isKey := container == '{' && count%2 == 0
	if w.framed && isKey && depth <= w.dataDepth {
		w.dataDepth = -1
	}
	if kind := dec.PeekKind(); kind != '"' && kind != '0' {
		_, err := dec.ReadToken()
		return nil, nil, err
	}
	if old, err = dec.ReadValue(); err != nil {
		return nil, nil, err
	}
	text, isString := rawjson.Unquote(old)
	var matched bool
	switch inFrame := w.dataDepth < 0; {
	case isKey && inFrame:
		if w.key = append(w.key[:0], old...); isData(text) {
			w.dataDepth = depth
		}
	case isKey:
		w.key = append(w.key[:0], old...)
		text, matched = w.name(text)
	case inFrame && isString:
		text, matched = w.frameText(text)
	case !inFrame:
		text, matched = w.value(old, container == '{')
	}
	if !matched {
		return nil, nil, nil
	}
	return old, rawjson.Quote(text), nil
}

// isData picks the keys of the frame under which a tool may put anything.
func isData(key string) bool { return key == "_meta" || key == "structuredContent" || key == "input" }

func (w *rewriter) name(old string) (string, bool) {
	name, matched := w.Replace(pattern.NewText(old))
	if matched && w.renamed[old] == "" {
		if w.renamed == nil {
			w.renamed, w.uses = map[string]string{}, map[string]int{}
		}
		w.uses[name]++
		if w.renamed[old] = name; w.uses[name] > 1 {
			w.renamed[old] = fmt.Sprintf("%s (%d)", name, w.uses[name])
		}
	}
	return w.renamed[old], matched
}

func (w *rewriter) value(encoded []byte, isMember bool) (string, bool) {
	text, isString := rawjson.Unquote(encoded)
	if !isString {
		text = string(encoded)
	}
	if text, matched := w.text(text); matched || !isMember {
		return text, matched
	}
	return w.ReplaceValue(string(w.key), string(encoded))
}

// frameText spares the protocol's own words, and looks inside base64.
func (w *rewriter) frameText(text string) (string, bool) {
	switch key, _ := rawjson.Unquote(w.key); key {
	case "type", "role", "audience", "mode", "format":
		if slices.Contains(strings.Fields(frameWords), text) {
			return "", false
		}
	case "blob", "data":
		decoded, err := base64.StdEncoding.DecodeString(text)
		if err != nil {
			break
		}
		if bytes.IndexByte(decoded, 0) >= 0 {
			return "", false // an image or the like, which a rewrite would ruin
		}
		text, matched := w.text(string(decoded))
		return base64.StdEncoding.EncodeToString([]byte(text)), matched
	}
	return w.text(text)
}

const frameWords = "text image audio resource resource_link tool_use tool_result user assistant form url " +
	"object array string number integer boolean email uri date date-time"

// text rewrites a string. JSON inside it is rewritten as JSON, so that its
// escapes hide nothing and it agrees with the structured content that it repeats.
func (w *rewriter) text(text string) (string, bool) {
	if start := strings.TrimSpace(text); w.embedding < maxEmbedding && start != "" && strings.ContainsAny(start[:1], `{["`) {
		if out, err := rewrite(w.Replacer, []byte(text), false, w.embedding+1); err == nil {
			return string(out), out != nil
		}
	}
	return w.Replace(pattern.NewText(text))
}
