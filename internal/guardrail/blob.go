package guardrail

import (
	"bytes"
	"encoding/base64"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

// blob rewrites the text inside base64, which may be unpadded or in the URL
// alphabet. Only padded, standard base64 is surely no plain text as well.
func (w *rewriter) blob(encoded []byte) ([]byte, bool) {
	var err error
	w.binary, err = base64.StdEncoding.AppendDecode(w.binary[:0], encoded)
	standard := err == nil
	for _, alphabet := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
		if err != nil {
			w.binary, err = alphabet.AppendDecode(w.binary[:0], bytes.TrimRight(encoded, "=\r\n"))
		}
	}
	if err == nil {
		if content, matched := w.file(w.binary); matched {
			w.binary = base64.StdEncoding.AppendEncode(nil, content)
			return w.binary, true
		}
	}
	if standard {
		return nil, false
	}
	return w.text(encoded)
}

// file rewrites text in UTF-8 or UTF-16, and keeps its encoding. It leaves an
// image or the like alone, which a rewrite would ruin.
func (w *rewriter) file(content []byte) ([]byte, bool) {
	wide := textfile.UTF16(content)
	if wide == nil {
		if bytes.IndexByte(content, 0) >= 0 {
			return nil, false
		}
		return w.text(content)
	}
	text, _ := wide.NewDecoder().Bytes(content) // it replaces what is not valid
	if bytes.IndexByte(bytes.TrimRight(text, "\x00"), 0) >= 0 {
		return nil, false
	}
	text, matched := w.text(text)
	if !matched {
		return nil, false
	}
	content, _ = wide.NewEncoder().Bytes(text) // likewise
	return content, true
}
