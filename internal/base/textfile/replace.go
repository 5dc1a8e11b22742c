package textfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/rogpeppe/go-internal/robustio"
)

// Replace writes a file that only its owner can read, making its folder if need
// be. Readers see the old content or the new, never a part. With durable set it
// also waits for the disk, so that a power loss cannot leave the file empty.
// On Windows a reader and a rename get in each other's way for a moment, so read
// such a file with [Read] or [robustio.ReadFile].
func Replace(path string, data []byte, durable bool) error {
	return place(path, data, durable, robustio.Rename)
}

// Share is a durable [Replace] for a file that holds no secret. It keeps the
// file's permissions, and a new one is for anyone to read.
func Share(path string, data []byte) error {
	mode := fs.FileMode(0o644)
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	return place(path, data, true, func(aside, path string) error {
		_ = os.Chmod(aside, mode) // some file systems have no modes
		return robustio.Rename(aside, path)
	})
}

// Create is [Replace] that leaves a file that exists alone, so that processes
// which race to make it all read the same content afterwards.
func Create(path string, data []byte) error {
	return place(path, data, false, func(aside, path string) error {
		if err := os.Link(aside, path); err == nil || errors.Is(err, fs.ErrExist) {
			return nil
		}
		return robustio.Rename(aside, path) // some file systems have no links
	})
}

func place(path string, data []byte, durable bool, move func(aside, path string) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err == nil && durable {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return move(f.Name(), path)
}
