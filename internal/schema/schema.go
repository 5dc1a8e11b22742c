// Package schema checks arguments against JSON Schema, follows a schema's
// references and unions, and derives schemas from Go types.
//
// The everyday keywords are checked on the raw bytes, which is fast, keeps
// numbers exact and lets an error name the field. A schema that uses any other
// keyword is then also given to google/jsonschema-go.
package schema

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// maxDepth bounds recursion. The doors apply limits.depth, which is lower.
const maxDepth = 1000

// A Schema is a compiled JSON Schema. It is safe for concurrent use.
type Schema struct {
	root *node
	full *jsonschema.Resolved // nil if root covers every keyword
}

// Compile reads a schema of draft 2020-12 or draft-07. It refuses a $ref to
// another document, and a pattern that Go's regexp does not support.
func Compile(raw json.RawMessage) (*Schema, error) {
	if err := rawjson.Check(raw, maxDepth); err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	raw = bytes.TrimSpace(raw)
	c := newCompiler(raw)
	root, err := c.compile(raw)
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	full, err := resolve(raw, root)
	if err != nil {
		return nil, fmt.Errorf("invalid schema: %w", err)
	}
	if !c.partial {
		full = nil
	}
	return &Schema{root, full}, nil
}

// Validate checks arguments; nil stands for {}. A mismatch is an [*Error].
func (s *Schema) Validate(args json.RawMessage) error {
	_, err := s.run(args, checker{})
	return err
}

// Complete is like Validate, and also returns the arguments ready for use: with
// the defaults of absent properties added, and 5.0 written as 5 where the
// schema asks for an integer. It refuses a declared name in another case. It
// does none of this in a union, or behind a $ref that does not lead to $defs.
func (s *Schema) Complete(args json.RawMessage) (json.RawMessage, error) {
	return s.run(args, checker{complete: true})
}

func (s *Schema) run(args json.RawMessage, c checker) (json.RawMessage, error) {
	args = bytes.TrimSpace(args)
	if rawjson.IsNull(args) && !s.root.allows("null") || len(args) == 0 {
		args = json.RawMessage("{}")
	}
	if err := rawjson.Check(args, maxDepth); err != nil {
		return nil, &Error{Problem: "invalid JSON: " + err.Error()}
	}
	changed, mismatch := c.check(s.root, args)
	if mismatch != nil {
		return nil, mismatch
	}
	if s.full != nil {
		if err := validateFully(s.full, args); err != nil {
			return nil, err
		}
	}
	if changed != nil {
		return changed, nil
	}
	return args, nil
}

// An Error says what is wrong with a value, and where.
type Error struct {
	// Field is a path such as items[2].name, or empty for the whole value.
	Field   string
	Problem string
}

func (e *Error) Error() string {
	if e.Field == "" {
		return e.Problem
	}
	return e.Field + ": " + e.Problem
}

// under moves the error below a property name or an [index].
func (e *Error) under(step string) *Error {
	if e.Field != "" && !strings.HasPrefix(e.Field, "[") {
		step += "."
	}
	e.Field = step + e.Field
	return e
}

func problem(format string, args ...any) *Error {
	return &Error{Problem: fmt.Sprintf(format, args...)}
}

// shorten keeps a huge value from filling an error.
func shorten(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "…"
}

var errRemote = errors.New("a $ref to another document is never fetched: copy it under $defs")
