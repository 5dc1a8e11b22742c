// Package textfile reads text as editors and shells save it: UTF-8 or UTF-16,
// with or without a byte order mark, and with any line ending.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/robustio"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// ErrTooLarge means that a file is past the limit of its read.
var ErrTooLarge = errors.New("larger than the limit")

// Limit is the usual bound on a configuration file, in bytes.
const Limit = 128 << 20

// Read returns the [Decode]d text of a file of at most limit bytes. Its errors
// name the file, and a missing one matches [os.ErrNotExist].
func Read(path string, limit int64) ([]byte, error) {
	f, err := Open(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > limit {
		return nil, tooLarge(path, limit)
	}
	return ReadFrom(f, path, limit)
}

// ReadFrom is [Read] for a stream, which errors call name.
func ReadFrom(r io.Reader, name string, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, tooLarge(name, limit)
	}
	text, err := Decode(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return text, nil
}

func tooLarge(name string, limit int64) error {
	return fmt.Errorf("%s: %w of %d bytes", name, ErrTooLarge, limit)
}

// Decode returns UTF-8 with no byte order mark and with \n ending each line.
// It refuses other encodings, since a guess would silently change names.
func Decode(data []byte) ([]byte, error) {
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(data); err != nil {
			return nil, fmt.Errorf("not valid UTF-16: %w", err)
		}
	}
	data = bytes.TrimLeft(data, "\uFEFF")
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
		data = bytes.ReplaceAll(data, []byte("\r"), []byte("\n"))
	}
	if isText(data) {
		return data, nil
	}
	line := 1
	for text := range bytes.Lines(data) {
		if !isText(text) {
			break
		}
		line++
	}
	return nil, fmt.Errorf("line %d is not UTF-8 text: save the file as UTF-8", line)
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

// UTF16 returns the encoding of data that starts as UTF-16 does, or else nil.
// It writes a byte order mark only if the data has one.
func UTF16(data []byte) encoding.Encoding {
	switch order, ok := utf16Order(data); {
	case !ok:
		return nil
	case data[0] == 0 || data[1] == 0:
		return unicode.UTF16(order, unicode.IgnoreBOM)
	default:
		return unicode.UTF16(order, unicode.UseBOM)
	}
}

// utf16Order recognises UTF-16 by its mark, or else by the zero byte beside
// the ASCII character that starts any configuration file.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	if len(data) < 2 {
		return unicode.LittleEndian, false
	}
	switch a, b := data[0], data[1]; {
	case a == 0xFF && b == 0xFE, a != 0 && b == 0:
		return unicode.LittleEndian, true
	case a == 0xFE && b == 0xFF, a == 0 && b != 0:
		return unicode.BigEndian, true
	}
	return unicode.LittleEndian, false
}

// Open opens a file that another process may be renaming, during which Windows
// refuses it. A file that it creates is for its owner alone.
func Open(path string, flag int) (*os.File, error) {
	const tries, pause = 100, 5 * time.Millisecond
	for try := 1; ; try++ {
		file, err := os.OpenFile(path, flag, 0o600)
		if try == tries || errors.Is(err, fs.ErrNotExist) || !robustio.IsEphemeralError(err) {
			return file, err
		}
		time.Sleep(pause)
	}
}

// Stamp changes when any of the files is written, made or removed.
func Stamp(paths ...string) string {
	var stamp strings.Builder
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintln(&stamp, path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return stamp.String()
}
