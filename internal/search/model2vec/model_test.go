package model2vec

import (
	"bytes"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/test/testmodel"
)

func topics() []string { return []string{"rain cafe 天", "mail ##box", "##ing ?"} }

func TestEmbed(t *testing.T) {
	for _, numbers := range []string{"F32", "F16", "I8"} {
		m, err := Load(testmodel.Write(t, numbers, topics()...))
		if err != nil {
			t.Fatal(err)
		}
		for text, want := range map[string]string{
			"RAIN": "[-1.00 0.00 0.00]", "Café\u200b": "[-1.00 0.00 0.00]", "明天气": "[-1.00 0.00 0.00]",
			"mailbox": "[0.00 -1.00 0.00]", "raining": "[-0.71 0.00 -0.71]", "mail?": "[0.00 -0.71 -0.71]",
			"rainy box ing": "[]", "": "[]", "rain" + strings.Repeat("ing", 40): "[]",
		} {
			if got := fmt.Sprintf("%.2f", m.Embed(text)); got != want {
				t.Errorf("%s, %.20q: got %s; want %s", numbers, text, got, want)
			}
		}
	}
}

func TestAMalformedFolderNamesItsFault(t *testing.T) {
	replace := func(old, with string) func([]byte) []byte {
		return func(data []byte) []byte { return bytes.Replace(data, []byte(old), []byte(with), 1) }
	}
	for _, c := range []struct {
		file, want string
		change     func([]byte) []byte
	}{
		{tokenizerFile, "tokenizer.json", nil},
		{tableFile, "model.safetensors", nil},
		{tokenizerFile, "not a tokenizer's JSON", func(data []byte) []byte { return data[:20] }},
		{tokenizerFile, "only WordPiece", replace("WordPiece", "Unigram")},
		{tokenizerFile, "names row 70", replace(`"rain":0`, `"rain":70`)},
		{tokenizerFile, "names row -1", replace(`"rain":0`, `"rain":-1`)},
		{tableFile, "Git LFS", func([]byte) []byte { return []byte("version https://git-lfs.example/spec/v1\n") }},
		{tableFile, "cut short", func(data []byte) []byte { return data[:len(data)-1] }},
		{tableFile, "must be F32", replace("F32", "F64")},
		{tableFile, "no table", replace("embeddings", "0.weightss")},
		{tableFile, "does not fit", replace("[7,3]", "[9,3]")},
		{tableFile, "is empty", replace("[7,3]", "[7,0]")},
	} {
		path := filepath.Join(testmodel.Write(t, "F32", topics()...), c.file)
		data, err := os.ReadFile(path)
		if err == nil && c.change == nil {
			err = os.Remove(path)
		} else if err == nil {
			err = os.WriteFile(path, c.change(data), 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
		if _, err := Load(filepath.Dir(path)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v; want %q", err, c.want)
		}
	}
}

func FuzzEmbed(f *testing.F) {
	m, err := Load(testmodel.Write(f, "I8", topics()...))
	if err != nil {
		f.Fatal(err)
	}
	f.Add("mailboxing, 天\xff ##box")
	f.Add(strings.Repeat("é", longestWord))
	f.Fuzz(func(t *testing.T, text string) {
		var squares float64
		for _, value := range m.Embed(text) {
			squares += float64(value * value)
		}
		if (squares != 0) != (len(m.tokenizer.split(text)) > 0) || squares != 0 && math.Abs(squares-1) > 1e-4 {
			t.Errorf("its length is the root of %v", squares)
		}
	})
}

func FuzzReadTable(f *testing.F) {
	data, err := os.ReadFile(Files(testmodel.Write(f, "F16", topics()...))[1])
	if err != nil {
		f.Fatal(err)
	}
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if table, err := readTable(bytes.NewReader(data)); err == nil && len(table.data) != table.rows*table.width*table.size {
			t.Errorf("%d bytes for %d rows of %d", len(table.data), table.rows, table.width)
		}
	})
}
