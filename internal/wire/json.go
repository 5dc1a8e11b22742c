package wire

import "github.com/segmentio/encoding/json"

// Marshal is encoding/json's with no HTML escapes, and several times as fast,
// for the small structs that every call and job has. It ignores omitzero.
func Marshal[T any](v *T) ([]byte, error) { return json.Append(make([]byte, 0, 512), v, 0) }

// Unmarshal is the counterpart of [Marshal].
func Unmarshal[T any](data []byte, v *T) error { return json.Unmarshal(data, v) }
