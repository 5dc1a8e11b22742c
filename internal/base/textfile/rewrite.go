package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// An Original is a person's file as it was read, in order to change it.
type Original struct {
	Path string
	// Data is nil if the file did not exist.
	Data []byte
}

// ReadOriginal reads a file's bytes as they are. A missing file is no error.
func ReadOriginal(path string) (Original, error) {
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return Original{Path: path}, nil
	case err != nil:
		return Original{}, err
	case !info.Mode().IsRegular():
		return Original{}, fmt.Errorf("%s: not a regular file", path)
	case info.Size() > Limit:
		return Original{}, tooLarge(path, Limit)
	}
	data, err := robustio.ReadFile(path)
	return Original{path, append([]byte{}, data...)}, err
}

// Writable fails for a file that is marked read-only, which a rename would replace all the same.
func (o Original) Writable() error {
	if info, err := os.Stat(o.Path); err == nil && info.Mode().Perm()&0o200 == 0 {
		return fmt.Errorf("%s is read-only: make it writable, or change it by hand", o.Path)
	}
	return nil
}

// Rewrite replaces the content at once, unless someone has changed it since it
// was read. It writes through symbolic links and keeps the owner, and the
// permissions as far as limit allows. A new file gets limit, less the writing of others.
func (o Original) Rewrite(data []byte, limit fs.FileMode) error {
	if err := o.Writable(); err != nil {
		return err
	}
	return place(followLinks(o.Path), data, true, func(aside, path string) error {
		mode := limit & 0o644
		if info, err := os.Stat(path); err == nil {
			mode = limit & info.Mode().Perm()
			keepOwner(aside, info)
		}
		_ = os.Chmod(aside, mode) // some file systems have no modes
		if now, err := ReadOriginal(path); err != nil {
			return err
		} else if !bytes.Equal(now.Data, o.Data) {
			return fmt.Errorf("another program changed %s just now, so it was left alone: try again", o.Path)
		}
		return robustio.Rename(aside, path)
	})
}

// followLinks also follows a link to a file that does not exist yet.
func followLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	target, err := os.Readlink(path)
	if err != nil {
		return path
	}
	if dir, err := filepath.EvalSymlinks(filepath.Dir(path)); err == nil && !filepath.IsAbs(target) {
		return filepath.Join(dir, target)
	}
	return target
}
