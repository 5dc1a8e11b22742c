// Package model2vec reads a static embedding model: a table with one vector for
// each token, so that a text's vector is the sum of its tokens'.
package model2vec

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/x448/float16"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

const (
	tableFile     = "model.safetensors"
	tokenizerFile = "tokenizer.json"
	maxTokenizer  = 32 << 20
	maxHeader     = 1 << 20
	maxTable      = 256 << 20
	maxWidth      = 4096
)

// A Model is safe for concurrent use.
type Model struct {
	tokenizer *tokenizer
	table     table
}

// Files are those of a model's folder that [Load] reads.
func Files(dir string) []string {
	return []string{filepath.Join(dir, tokenizerFile), filepath.Join(dir, tableFile)}
}

// Load reads a model's folder.
func Load(dir string) (*Model, error) {
	files := Files(dir)
	text, err := textfile.Read(files[0], maxTokenizer)
	if err != nil {
		return nil, err
	}
	m := new(Model)
	if m.tokenizer, err = parseTokenizer(text); err != nil {
		return nil, fmt.Errorf("%s: %w", files[0], err)
	}
	file, err := textfile.Open(files[1], os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if m.table, err = readTable(file); err != nil {
		return nil, fmt.Errorf("%s: %w", files[1], err)
	}
	for _, row := range m.tokenizer.rows {
		if row < 0 || row >= m.table.rows {
			return nil, fmt.Errorf("%s has %d rows, and %s names row %d: take both from one model", files[1], m.table.rows, tokenizerFile, row)
		}
	}
	return m, nil
}

// Embed returns a vector of length one, or nil if the text has no known token.
func (m *Model) Embed(text string) []float32 {
	sum := make([]float32, m.table.width)
	for _, row := range m.tokenizer.split(text) {
		m.table.addRow(sum, row)
	}
	var squares float64
	for _, value := range sum {
		squares += float64(value) * float64(value)
	}
	if squares == 0 || math.IsNaN(squares) || math.IsInf(squares, 0) {
		return nil
	}
	scale := 1 / math.Sqrt(squares) // which may be too large for a float32
	for i := range sum {
		sum[i] = float32(float64(sum[i]) * scale)
	}
	return sum
}

// A table holds the vectors as the file does, which for small numbers saves memory.
type table struct {
	rows, width, size int // size is the bytes of a number
	data              []byte
}

func (t *table) addRow(sum []float32, row int) {
	data := t.data[row*t.width*t.size:]
	for i := range sum {
		switch t.size {
		case 1:
			sum[i] += float32(int8(data[i]))
		case 2:
			sum[i] += float16.Frombits(binary.LittleEndian.Uint16(data[2*i:])).Float32()
		default:
			sum[i] += math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
		}
	}
}

var errNotTable = errors.New("it is not a safetensors file: if Git LFS left a pointer in its place, download the file itself")

// readTable reads the safetensors format: a header's length, the header, and the data.
func readTable(file io.Reader) (t table, err error) {
	var length uint64
	if binary.Read(file, binary.LittleEndian, &length) != nil || length > maxHeader {
		return t, errNotTable
	}
	var header struct {
		Embeddings *struct {
			Dtype   string
			Shape   []int
			Offsets [2]int64 `json:"data_offsets"`
		}
		Mapping, Weights json.RawMessage
	}
	text, err := io.ReadAll(io.LimitReader(file, int64(length)))
	if err != nil {
		return t, err
	}
	if json.Unmarshal(text, &header) != nil {
		return t, errNotTable
	}
	e := header.Embeddings
	if e == nil || len(e.Shape) != 2 {
		return t, errors.New(`it has no table "embeddings": use a model in model2vec's format`)
	}
	if header.Mapping != nil || header.Weights != nil {
		return t, errors.New("its vocabulary is quantized or weighted apart, which is not supported: use a model with just the table \"embeddings\", such as potion-base-8M")
	}
	t = table{rows: e.Shape[0], width: e.Shape[1], size: map[string]int{"I8": 1, "F16": 2, "F32": 4}[e.Dtype]}
	switch {
	case t.size == 0:
		return t, fmt.Errorf("its numbers are %.20q, and must be F32, F16 or I8", e.Dtype)
	case t.width < 1 || t.width > maxWidth || t.rows < 1 || t.rows > maxTable/t.width/t.size:
		return t, fmt.Errorf("its table of %d by %d is empty or over %d MiB: use a smaller model", t.rows, t.width, maxTable>>20)
	case e.Offsets[0] != 0 || e.Offsets[1] != int64(t.rows*t.width*t.size):
		return t, errors.New("its table's shape does not fit its size: download it again")
	}
	t.data = make([]byte, e.Offsets[1])
	if _, err := io.ReadFull(file, t.data); err != nil {
		return t, fmt.Errorf("it is cut short, so download it again: %w", err)
	}
	return t, nil
}
