package client

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"mime"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A saver writes the binary parts of a result to files. A nil one saves nothing.
type saver struct {
	dir, stem string
	number    int
	err       error
}

// newSaver makes the folder first, so that a bad one costs no call.
func newSaver(dir, name string) (*saver, error) {
	if dir == "" {
		return nil, nil
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, fmt.Errorf("--save: %w", err)
	}
	stem := path.Base(name)
	return &saver{dir: dir, stem: fmt.Sprintf("%.64s", slug(strings.TrimSuffix(stem, path.Ext(stem)), "file"))}, nil
}

// slug keeps ASCII letters, digits and inner hyphens and underscores.
func slug(text, fallback string) string {
	words := strings.FieldsFunc(text, func(r rune) bool {
		return r != '_' && (r < '0' || r > '9') && (r < 'a' || r > 'z') && (r < 'A' || r > 'Z')
	})
	return cmp.Or(strings.Trim(strings.Join(words, "-"), "-_"), fallback)
}

// failure is the first file that could not be saved, whose data was left in place.
func (s *saver) failure() error {
	if s == nil || s.err == nil {
		return nil
	}
	return fmt.Errorf("--save: %w", s.err)
}

// block saves what a content block holds.
func (s *saver) block(block rawjson.Object) rawjson.Object {
	if s != nil && block.Text("type") == "resource" {
		return block.With("resource", s.keep(block.Object("resource"), "blob").JSON())
	}
	return s.keep(block, "data")
}

// keep saves an object's base64 member, and puts a path in its place.
func (s *saver) keep(object rawjson.Object, key string) rawjson.Object {
	if s == nil || object.Get(key) == nil {
		return object
	}
	var path string
	data, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(object.Text(key), "=\r\n"))
	if err == nil {
		path, err = s.write(data, extension(object.Text("mimeType")))
	}
	if err != nil {
		s.err = cmp.Or(s.err, err)
		return object
	}
	return object.Without(key).With("path", rawjson.Quote(path))
}

// write takes the first free number. The server has no say in the name.
func (s *saver) write(data []byte, extension string) (string, error) {
	for {
		s.number++
		path := filepath.Join(s.dir, fmt.Sprintf("%s-%d%s", s.stem, s.number, extension))
		f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", err
		}
		_, err = f.Write(data)
		return path, errors.Join(err, f.Close())
	}
}

// extension knows only types that are safe to open, and is the same on every system.
func extension(mimeType string) string {
	mimeType, _, _ = mime.ParseMediaType(mimeType)
	_, subtype, _ := strings.Cut(mimeType, "/")
	subtype = strings.TrimPrefix(subtype, "x-")
	if slices.Contains(strings.Fields("png gif webp avif bmp tiff wav ogg flac aac mp3 mp4 webm pdf zip json csv xml"), subtype) {
		return "." + subtype
	}
	return cmp.Or(map[string]string{
		"image/jpeg": ".jpg", "image/svg+xml": ".svg", "audio/mpeg": ".mp3", "text/plain": ".txt", "application/gzip": ".gz",
	}[mimeType], ".bin")
}
