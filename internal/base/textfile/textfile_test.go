package textfile

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"
)

func TestDecode(t *testing.T) {
	for name, data := range map[string]string{
		"plain":              "aé\nb",
		"byte order mark":    "\uFEFFaé\nb",
		"CRLF":               "aé\r\nb",
		"CR":                 "aé\rb",
		"UTF-16LE":           "\xFF\xFEa\x00\xE9\x00\r\x00\n\x00b\x00",
		"UTF-16BE":           "\xFE\xFF\x00a\x00\xE9\x00\n\x00b",
		"UTF-16LE, unmarked": "a\x00\xE9\x00\n\x00b\x00",
		"UTF-16BE, unmarked": "\x00a\x00\xE9\x00\n\x00b",
	} {
		if got, err := Decode([]byte(data)); err != nil || string(got) != "aé\nb" {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func TestReadFromRefuses(t *testing.T) {
	for data, want := range map[string]string{
		"ok\ncaf\xE9":    "f: line 2 is not UTF-8",
		"more than this": "f: larger than the limit of 10 bytes",
	} {
		if _, err := ReadFrom(strings.NewReader(data), "f", 10); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", data, err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte("\xFF\xFEa\x00\r"))
	f.Add([]byte("\uFEFFa\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if text, err := Decode(data); err == nil && (!utf8.Valid(text) || bytes.ContainsAny(text, "\r\x00")) {
			t.Errorf("Decode(%q) = %q", data, text)
		}
	})
}

func TestALargeFileIsRefusedUnread(t *testing.T) {
	const limit = 8 << 20
	path := filepath.Join(t.TempDir(), "large")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, limit+1)); err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := Read(path, limit)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLarge) || used > limit/2 {
		t.Errorf("got %v, having allocated %d bytes", err, used)
	}
}
