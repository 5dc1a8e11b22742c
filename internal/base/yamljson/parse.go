// Package yamljson reads YAML as the JSON that it stands for, keeping the order
// of keys and the digits of numbers. Time and memory stay in proportion to the
// input, whatever its aliases do.
package yamljson

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
)

// An Error is a fault in the text. It never quotes a value.
type Error struct {
	Line    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

func errorAt(n *yaml.Node, format string, args ...any) error {
	return &Error{Line: n.Line, Message: fmt.Sprintf(format, args...)}
}

// Parse reads one document into a tree of scalars, sequences and mappings:
// aliases and merge keys are resolved, and keys are unique scalars. Empty text
// gives a null. Its errors are of type [*Error].
func Parse(text []byte, maxDepth int) (*yaml.Node, error) {
	if err := checkComments(text); err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.ScalarNode, Line: 1}
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		switch err := decoder.Decode(&doc); {
		case errors.Is(err, io.EOF):
			r := resolver{maxDepth: maxDepth, maxSize: 1<<20 + 16*len(text), anchored: map[*yaml.Node]extent{}}
			if _, err := r.resolve(&root, 0); err != nil {
				return nil, err
			}
			return root, nil
		case err != nil:
			return nil, syntaxError(text, err)
		case len(doc.Content) == 0 || IsNull(doc.Content[0]):
		case !IsNull(root):
			return nil, errorAt(&doc, "a second YAML document starts here: remove the --- line")
		default:
			root = doc.Content[0]
		}
	}
}

// checkComments refuses JSON with a comment, which YAML would take for part of a key.
func checkComments(text []byte) error {
	if !bytes.HasPrefix(bytes.TrimSpace(text), []byte("{")) {
		return nil
	}
	fault, ok := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(struct{})))
	if !ok {
		return nil
	}
	before, rest := text[:fault.Offset-1], text[fault.Offset-1:]
	if !bytes.HasPrefix(rest, []byte("//")) && !bytes.HasPrefix(rest, []byte("/*")) {
		return nil
	}
	return &Error{Line: 1 + bytes.Count(before, []byte("\n")), Message: "JSON has no comments: remove this one, or start it with #"}
}

// HasOwnTag reports whether a value starts with a ! that is none of YAML's standard
// tags. The parser takes that ! and the word after it out of the value.
func HasOwnTag(n *yaml.Node) bool {
	return n.Tag == "!" || n.Style&yaml.TaggedStyle != 0 && !slices.Contains([]string{"!!str", "!!bool", "!!null"}, n.Tag)
}

// needsQuotes matches a line whose value starts with !, or goes on after a quoted start.
var needsQuotes = regexp.MustCompile(`^[ -]*[\w-]+: +(!|"[^"]*" +[^\s#]|'[^']*' +[^\s#])`)

// syntaxError adds the fix for the slips that people make most.
func syntaxError(text []byte, err error) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{Line: 1, Message: err.Error()}
	}
	e := &Error{Line: max(fault.Mark.Line, 1), Message: "not valid YAML: " + fault.Message}
	var line string
	if lines := bytes.SplitN(text, []byte("\n"), e.Line+1); e.Line <= len(lines) {
		line = string(lines[e.Line-1])
	}
	switch {
	case strings.HasPrefix(strings.TrimLeft(line, " "), "\t"):
		e.Message += ": indent with spaces, not tabs"
	case strings.HasPrefix(line, "```"):
		e.Message += ": remove the ``` lines around it"
	case bytes.Contains(text, []byte(":\u00a0")) || strings.Contains(line, "\u00a0"):
		e.Message += ": replace the no-break spaces (U+00A0), which pasting leaves, with plain ones"
	case strings.Contains(fault.Message, "escape"):
		e.Message += ": put text with backslashes in 'single quotes'"
	case strings.Contains(line, "${"):
		e.Message += `: inside { } or [ ], put quotes around "${VAR}"`
	case strings.Contains(fault.ContextMsg, "alias") || strings.Contains(fault.Message, "unknown anchor"):
		e.Message = `not valid YAML: * starts an alias, and there is no such anchor: put quotes around text that starts with "*"`
	case needsQuotes.MatchString(line):
		e.Message += ": put the whole value in 'single quotes'"
	case fault.ContextMark.Line > 0 && fault.ContextMark.Line != e.Line:
		e.Message += fmt.Sprintf(" (%s that starts on line %d)", fault.ContextMsg, fault.ContextMark.Line)
	}
	return e
}

// An extent measures a node with its aliases written out.
type extent struct{ size, depth int }

type resolver struct {
	maxDepth, maxSize int
	anchored          map[*yaml.Node]extent // only nodes that are complete
}

func (r *resolver) resolve(slot **yaml.Node, depth int) (extent, error) {
	n := *slot
	total := extent{size: len(n.Value) + 1}
	if n.Kind == yaml.AliasNode {
		var complete bool
		if total, complete = r.anchored[n.Alias]; !complete {
			return total, errorAt(n, "the alias *%s is inside its own anchor", n.Value)
		}
		*slot = n.Alias
	} else if n.Kind != yaml.ScalarNode {
		total.depth = 1
	}
	if depth+total.depth > r.maxDepth {
		return total, errorAt(n, "nested deeper than %d levels (limits.depth)", r.maxDepth)
	}
	for i := range n.Content {
		child, err := r.resolve(&n.Content[i], depth+1)
		if err != nil {
			return total, err
		}
		total = extent{size: total.size + child.size, depth: max(total.depth, child.depth+1)}
		if total.size > r.maxSize {
			return total, errorAt(n, "aliases expand to more than %d bytes: repeat less", r.maxSize)
		}
	}
	if n.Anchor != "" {
		r.anchored[n] = total
	}
	if n.Kind == yaml.MappingNode {
		return total, merge(n)
	}
	return total, nil
}

// merge replaces each << with the entries that the mapping does not set itself.
func merge(n *yaml.Node) error {
	lines := make(map[string]int, len(n.Content)/2)
	var own, sources []*yaml.Node
	for key, value := range Entries(n) {
		first, repeated := lines[key.Value]
		switch isMerge := key.Value == "<<" && key.Style == 0; {
		case key.Kind != yaml.ScalarNode:
			return errorAt(key, "a key must be text: put quotes around a value that starts with { or [")
		case repeated:
			return errorAt(key, "the key %q is already set on line %d", key.Value, first)
		case isMerge && value.Kind == yaml.SequenceNode:
			sources = append(sources, value.Content...)
		case isMerge:
			sources = append(sources, value)
		default:
			lines[key.Value], own = key.Line, append(own, key, value)
		}
	}
	var merged []*yaml.Node
	for _, source := range sources {
		if source.Kind != yaml.MappingNode {
			return errorAt(n, "<< merges only mappings")
		}
		for key, value := range Entries(source) {
			if _, set := lines[key.Value]; !set {
				lines[key.Value], merged = key.Line, append(merged, key, value)
			}
		}
	}
	n.Content = slices.Concat(merged, own)
	return nil
}
