package yamljson

import (
	"bytes"
	"encoding/json"
	"iter"
	"math/big"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Convert turns UTF-8 YAML into JSON. Text that is JSON already comes back as
// it is. Its errors are of type [*Error].
func Convert(text []byte, maxDepth int) (json.RawMessage, error) {
	if raw, ok := AsJSON(text, maxDepth); ok {
		return raw, nil
	}
	root, err := Parse(text, maxDepth)
	if err != nil {
		return nil, err
	}
	return Encode(root), nil
}

// AsJSON returns text that is JSON already, which needs no tree to be read.
func AsJSON(text []byte, maxDepth int) (_ json.RawMessage, ok bool) {
	text = bytes.TrimSpace(text)
	return text, len(text) > 0 && rawjson.Check(text, maxDepth) == nil
}

// Encode writes a node from [Parse] as JSON. Scalars are typed as in YAML 1.2,
// so yes and 2026-01-01 are text. So is .inf, which JSON cannot hold.
func Encode(n *yaml.Node) json.RawMessage { return appendNode(nil, n) }

// Entries ranges over the keys and values of a mapping.
func Entries(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		for i := 0; i+1 < len(n.Content) && yield(n.Content[i], n.Content[i+1]); {
			i += 2
		}
	}
}

// IsNull reports whether a node is null or left empty.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && literal(n) == "null" }

func appendNode(dst []byte, n *yaml.Node) []byte {
	if n.Kind == yaml.ScalarNode {
		if text := literal(n); text != "" {
			return append(dst, text...)
		}
		return rawjson.AppendQuote(dst, n.Value)
	}
	brackets := "[]"
	if n.Kind == yaml.MappingNode {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for i, child := range n.Content {
		isKey := n.Kind == yaml.MappingNode && i%2 == 0
		if i > 0 && (isKey || n.Kind != yaml.MappingNode) {
			dst = append(dst, ',')
		}
		if isKey {
			dst = append(rawjson.AppendQuote(dst, child.Value), ':')
		} else {
			dst = appendNode(dst, child)
		}
	}
	return append(dst, brackets[1])
}

// literal is a scalar's JSON if it is null, a boolean or a number, else "".
func literal(n *yaml.Node) string {
	if n.Style != 0 && (n.Style&yaml.TaggedStyle == 0 || n.ShortTag() == "!!str") {
		return ""
	}
	switch n.Value {
	case "", "~", "null", "Null", "NULL":
		return "null"
	case "true", "True", "TRUE":
		return "true"
	case "false", "False", "FALSE":
		return "false"
	}
	return number(n.Value)
}

// number respells a YAML number for JSON without rounding it.
func number(text string) string {
	if strings.HasPrefix(text, "0x") || strings.HasPrefix(text, "0o") {
		if n, ok := new(big.Int).SetString(text[:min(len(text), 130)], 0); ok && len(text) <= 130 {
			return n.String()
		}
		return ""
	}
	if d, ok := rawjson.ParseDecimal(text); ok {
		return d.String()
	}
	return ""
}
