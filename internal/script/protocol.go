package script

import (
	"bufio"
	"encoding/json"
	"io"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// engineArgument makes any program that links this package the engine. It is
// also the engine's first line of output, as that program may have printed others.
const engineArgument = "toolfab-script-engine"

// exitCPU is the status of an engine that has used up its processor time.
const exitCPU = 24

// A kind says what a message is, and what its body holds.
type kind string

const (
	// To the engine.
	kindStart  kind = "start"  // a setup
	kindValue  kind = "value"  // the JSON that a call gave
	kindThrown kind = "thrown" // the text of a call's failure
	// From the engine. The last three end the script.
	kindCall   kind = "call"   // JSON arguments
	kindLog    kind = "log"    // a line of text
	kindReturn kind = "return" // JSON, or nothing for undefined
	kindError  kind = "error"  // the text of what was not caught
	kindLimit  kind = "limit"  // nothing: Name is the limit
)

// A header is one line of JSON, and Size bytes follow it. A reader can therefore
// refuse a body before it has read it.
type header struct {
	Kind kind   `json:"kind"`
	ID   int    `json:"id,omitempty"`
	Name string `json:"name,omitempty"`
	Line int    `json:"line,omitempty"`
	Size int    `json:"size,omitempty"`
}

type setup struct {
	Code   string `json:"code"`
	Input  string `json:"input"`
	Limits Limits `json:"limits"`
}

func send(w *bufio.Writer, h header, body []byte) error {
	h.Size = len(body)
	_, _ = w.Write(append(rawjson.Marshal(h), '\n')) // Flush reports both
	_, _ = w.Write(body)
	return w.Flush()
}

// readHeader takes no line that is longer than the reader's buffer.
func readHeader(r *bufio.Reader) (h header, err error) {
	line, err := r.ReadSlice('\n')
	if err == nil {
		err = json.Unmarshal(line, &h)
	}
	return h, err
}

func readBody(r *bufio.Reader, h header) ([]byte, error) {
	body := make([]byte, max(h.Size, 0))
	_, err := io.ReadFull(r, body)
	return body, err
}
