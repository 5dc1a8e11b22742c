package textfile

import (
	"errors"
	"os"
	"path/filepath"
)

// Replace writes a file that only its owner can read, making its folder if need
// be. Readers see the old content or the new, never a part. With durable set it
// also waits for the disk, so that a power loss cannot leave the file empty.
func Replace(path string, data []byte, durable bool) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	if _, err = f.Write(data); err == nil && durable {
		err = f.Sync()
	}
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}
