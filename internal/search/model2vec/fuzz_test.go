package model2vec

import (
	"encoding/binary"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/test/testmodel"
)

// FuzzLoad checks that a refusal names the file, and that whatever loads gives
// vectors of length one, since one infinite number would spoil every ranking.
func FuzzLoad(f *testing.F) {
	const tokenizer = `{"normalizer":{"lowercase":false},"model":{"type":"WordPiece","continuing_subword_prefix":"##","vocab":{"a":0,"##b":1}}}`
	f.Add(tokenizer, "I8", uint8(2), []byte{1, 2, 3, 0x80}, "ab a")
	f.Add(tokenizer, "F16", uint8(1), []byte{0, 0x7c, 0, 0xfc}, "ab")
	f.Add(tokenizer, "F32", uint8(1), []byte{1, 0, 0, 0, 0xff, 0xff, 0x7f, 0x7f}, "a") // the least number above zero
	f.Add(strings.Replace(tokenizer, ":1}", ":2}", 1), "I8", uint8(1), []byte{1, 2}, "ab")
	f.Fuzz(func(t *testing.T, tokenizer, numbers string, width uint8, data []byte, text string) {
		rowSize := max(int(width)*map[string]int{"I8": 1, "F16": 2, "F32": 4}[numbers], 1)
		header := fmt.Sprintf(`{"embeddings":{"dtype":%q,"shape":[%d,%d],"data_offsets":[0,%d]}}`, numbers, len(data)/rowSize, width, len(data))
		dir := t.TempDir()
		for i, content := range [][]byte{[]byte(tokenizer), slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), data)} {
			if err := os.WriteFile(Files(dir)[i], content, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		m, err := Load(dir)
		if err != nil {
			if !strings.Contains(err.Error(), dir) {
				t.Errorf("%v names no file", err)
			}
			return
		}
		vector, squares := m.Embed(text), 0.0
		for _, value := range vector {
			squares += float64(value) * float64(value)
		}
		if vector != nil && (len(vector) != int(width) || math.IsNaN(squares) || math.Abs(squares-1) > 1e-4) {
			t.Errorf("got %v", vector)
		}
	})
}

// FuzzSplit checks that words are split each by itself, and that the pieces of a plain word spell it.
func FuzzSplit(f *testing.F) {
	m, err := Load(testmodel.Write(f, "I8", "a ab abc b é 天 ? ##a ##b ##bc ##ca"))
	if err != nil {
		f.Fatal(err)
	}
	pieces := map[int]string{}
	for piece, row := range m.tokenizer.rows {
		pieces[row] = strings.TrimPrefix(piece, "##")
	}
	f.Add("abca", "\u0301Ab?天\xff")
	f.Add("abbcab", "##a c")
	f.Fuzz(func(t *testing.T, first, second string) {
		rows := m.tokenizer.split(first)
		if both := m.tokenizer.split(first + " " + second); !slices.Equal(both, slices.Concat(rows, m.tokenizer.split(second))) {
			t.Errorf("together they give %v", both)
		}
		var parts []string
		for _, row := range rows {
			parts = append(parts, pieces[row])
		}
		spelt := strings.Join(parts, "")
		// Any word of a and b can be made, and one with a c only sometimes.
		if plain := strings.Trim(first, "abc") == "" && len(first) <= longestWord; plain && spelt != first && (spelt != "" || !strings.Contains(first, "c")) {
			t.Errorf("the pieces spell %q", spelt)
		}
	})
}
