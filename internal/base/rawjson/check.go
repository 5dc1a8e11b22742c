package rawjson

import (
	"bytes"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A DepthError reports JSON that is nested past the limit.
type DepthError struct{ Limit int }

func (e *DepthError) Error() string {
	return fmt.Sprintf("JSON is nested deeper than %d levels (limits.depth)", e.Limit)
}

// Check refuses JSON that two readers might understand differently: invalid
// syntax or UTF-8, a duplicate name at any depth, or nesting past maxDepth.
func Check(data []byte, maxDepth int) error {
	c := checkers.Get().(*checker)
	defer c.release()
	c.buf = *bytes.NewBuffer(data)
	c.dec.Reset(&c.buf)
	var err error
	if bytes.Count(data, []byte("{"))+bytes.Count(data, []byte("[")) <= maxDepth {
		_, err = c.dec.ReadValue()
	} else {
		err = c.readTokens(maxDepth)
	}
	if err == nil && skipSpace(data, int(c.dec.InputOffset())) < len(data) {
		return errTrailing
	}
	return err
}

type checker struct {
	buf bytes.Buffer // the decoder reads a bytes.Buffer in place
	dec jsontext.Decoder
}

var checkers = sync.Pool{New: func() any { return new(checker) }}

func (c *checker) release() {
	c.buf = bytes.Buffer{}
	c.dec.Reset(&c.buf)
	checkers.Put(c)
}

func (c *checker) readTokens(maxDepth int) error {
	for {
		if _, err := c.dec.ReadToken(); err != nil || c.dec.StackDepth() == 0 {
			return err
		}
		if c.dec.StackDepth() > maxDepth {
			return &DepthError{maxDepth}
		}
	}
}

// Compact returns a copy with no space between tokens, if data passes [Check].
func Compact(data []byte, maxDepth int) (json.RawMessage, bool) {
	var compact bytes.Buffer
	ok := Check(data, maxDepth) == nil && json.Compact(&compact, data) == nil
	return compact.Bytes(), ok
}
