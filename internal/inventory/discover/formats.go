package discover

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/pelletier/go-toml/v2"
	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/yamljson"
)

// maxBrackets keeps the recursive parsers far from the end of the stack.
const maxBrackets = 20_000

func checkBrackets(text []byte) error {
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return fmt.Errorf("not plain JSON, and over the limit of %d lists and objects for other forms", maxBrackets)
	}
	return nil
}

// parseJSON reads JSON that may have comments and trailing commas, or be empty.
func parseJSON(text []byte) (*node, error) {
	valid := func() bool {
		return jsontext.Value(text).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	}
	if !valid() {
		if err := checkBrackets(text); err != nil {
			return nil, err
		}
		if _, err := hujson.Parse(slices.Concat(text, []byte("\n0"))); err == nil {
			return nil, nil // nothing but comments
		}
		var err error
		if text, err = hujson.Standardize(slices.Concat(text, []byte("\n"))); err != nil {
			// The cause may go on to quote a value, which could be a secret.
			where, cause, _ := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), ": ")
			if strings.HasPrefix(cause, "invalid literal") {
				cause = `a value lacks its plain double quotes, or has a \ that should be \\`
			} else if strings.Contains(cause, "'`'") {
				cause = "remove the ``` lines that were pasted with it"
			}
			return nil, fmt.Errorf("%s: invalid JSON: %s", where, cause)
		}
		if !valid() {
			return nil, errors.New("invalid JSON: nested too deeply")
		}
	}
	value := bytes.TrimLeft(text, " \t\r\n")
	doc := &node{raw: value, line: 1 + bytes.Count(text[:len(text)-len(value)], []byte("\n"))}
	if !doc.isObject() {
		return nil, errors.New("the file must hold a JSON object")
	}
	return doc, nil
}

func parseTOML(text []byte) (*node, error) {
	if err := checkBrackets(text); err != nil {
		return nil, err
	}
	var tables map[string]any
	if err := toml.Unmarshal(text, &tables); err != nil {
		if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
			line, _ := bad.Position()
			return nil, fmt.Errorf("line %d: invalid TOML", line)
		}
		return nil, err
	}
	raw, err := json.Marshal(tables)
	return &node{raw: raw}, err
}

// maxDepth bounds the nesting of a YAML file.
const maxDepth = 200

func parseYAML(text []byte) (*node, error) {
	root, err := yamljson.Parse(text, maxDepth)
	if err != nil || yamljson.IsNull(root) {
		return nil, err
	}
	if root.Kind != yaml.MappingNode {
		return nil, errors.New("the file must hold a YAML mapping")
	}
	preserveSpelling(root)
	return &node{raw: jsontext.Value(yamljson.Encode(root))}, nil
}

// preserveSpelling makes each scalar a string, so that an argument of 0755 or 1.10
// reaches its program as written.
func preserveSpelling(n *yaml.Node) {
	if n.Kind == yaml.ScalarNode && !yamljson.IsNull(n) {
		n.Tag, n.Style = "!!str", yaml.DoubleQuotedStyle
	}
	for _, child := range n.Content {
		preserveSpelling(child)
	}
}
