package textfile

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/rogpeppe/go-internal/robustio"
)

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
