package rawjson

import (
	"bytes"
	"encoding/json"
)

// Compact returns a copy with no space between tokens, if data passes [Check].
func Compact(data []byte, maxDepth int) (json.RawMessage, bool) {
	var compact bytes.Buffer
	ok := Check(data, maxDepth) == nil && json.Compact(&compact, data) == nil
	return compact.Bytes(), ok
}
