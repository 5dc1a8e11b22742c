// Package testmodel writes a tiny embedding model in model2vec's format.
package testmodel

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/x448/float16"
)

// Write makes a model with one dimension for each topic, and returns its folder.
// A topic is the pieces that mean it, with spaces between. Numbers is F32, F16 or I8.
func Write(t testing.TB, numbers string, topics ...string) string {
	rows := map[string]int{}
	var table []byte
	for topic, pieces := range topics {
		for piece := range strings.FieldsSeq(pieces) {
			rows[piece] = len(rows)
			vector := make([]float32, len(topics))
			vector[topic] = -2 // negative, so that a sign that is lost shows
			for _, value := range vector {
				table = appendNumber(table, numbers, value)
			}
		}
	}
	vocab, _ := json.Marshal(rows)
	header := fmt.Sprintf(`{"embeddings":{"dtype":%q,"shape":[%d,%d],"data_offsets":[0,%d]}}`, numbers, len(rows), len(topics), len(table))
	dir := t.TempDir()
	for name, data := range map[string][]byte{
		"tokenizer.json":    fmt.Appendf(nil, `{"model":{"type":"WordPiece","continuing_subword_prefix":"##","vocab":%s}}`, vocab),
		"model.safetensors": append(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...), table...),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func appendNumber(table []byte, numbers string, value float32) []byte {
	switch numbers {
	case "F32":
		table, _ = binary.Append(table, binary.LittleEndian, value)
		return table
	case "F16":
		return binary.LittleEndian.AppendUint16(table, float16.Fromfloat32(value).Bits())
	}
	return append(table, byte(int8(value)))
}
