package wire

import (
	"bytes"
	std "encoding/json"

	"github.com/segmentio/encoding/json"
)

// Marshal is encoding/json's with no HTML escapes, and several times as fast,
// for the small structs that every call and job has. It ignores omitzero.
func Marshal[T any](v *T) ([]byte, error) { return json.Append(make([]byte, 0, 512), v, 0) }

// Unmarshal is the counterpart of [Marshal].
func Unmarshal[T any](data []byte, v *T) error { return json.Unmarshal(data, v) }

// Verbatim is encoding/json's Marshal with no HTML escapes, which would change
// relayed JSON, and can make it six times as large.
func Verbatim(v any) ([]byte, error) {
	var out bytes.Buffer
	enc := std.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.TrimSuffix(out.Bytes(), []byte("\n")), err
}
