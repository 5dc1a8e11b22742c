package audit

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
)

// Files is a log that rotates: path, then path.1 and so on to the oldest.
// Several processes may write to it at once.
type Files struct {
	Path     string
	MaxSize  int64
	MaxFiles int
}

// FilesOf says where an inventory's log is kept.
func FilesOf(inv *inventory.Inventory) Files {
	a := inv.Gateway.Audit
	if a.File == "" {
		a.File = filepath.Join(inv.StateDir, "audit.jsonl")
	}
	return Files{Path: a.File, MaxSize: int64(a.MaxSize), MaxFiles: a.MaxFiles}
}

func (f Files) name(age int) string {
	if age == 0 {
		return f.Path
	}
	return fmt.Sprintf("%s.%d", f.Path, age)
}

// Write appends whole lines. It holds the file only meanwhile, so that
// another process can rotate it.
func (f Files) Write(lines []byte) (int, error) {
	if info, err := os.Stat(f.Path); err != nil {
		if err := os.MkdirAll(filepath.Dir(f.Path), 0o700); err != nil {
			return 0, err
		}
	} else if info.Size() >= f.MaxSize {
		_ = f.rotate() // if a reader holds it on Windows, a later write will do
	}
	file, err := textfile.Open(f.Path, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return 0, err
	}
	n, err := file.Write(lines)
	return n, errors.Join(err, file.Close())
}

func (f Files) rotate() error {
	lock := flock.New(f.Path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	if info, err := os.Stat(f.Path); err != nil || info.Size() < f.MaxSize {
		return err // another process was first
	}
	// The first free name ends the shift, so a rotation that keeps failing loses nothing more.
	last := min(f.count(), f.MaxFiles-1)
	if last == 0 {
		return os.Remove(f.Path)
	}
	for age := last; age > 0; age-- {
		if err := os.Rename(f.name(age-1), f.name(age)); err != nil {
			return err
		}
	}
	return nil
}

// count is the first age after zero that has no file.
func (f Files) count() int {
	for age := 1; ; age++ {
		if _, err := os.Stat(f.name(age)); err != nil {
			return age
		}
	}
}

// Events reads the log from its oldest line. It yields an error for a line
// that it cannot read, and goes on.
func (f Files) Events() iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		for age := max(f.count(), f.MaxFiles) - 1; age >= 0; age-- {
			file, err := os.Open(f.name(age))
			if err != nil {
				if !errors.Is(err, fs.ErrNotExist) && !yield(Event{}, err) {
					return
				}
				continue
			}
			more := readLines(file, yield)
			file.Close()
			if !more {
				return
			}
		}
	}
}

func readLines(file *os.File, yield func(Event, error) bool) bool {
	lines := bufio.NewReader(file)
	for number := 1; ; number++ {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return errors.Is(err, io.EOF) || yield(Event{}, err) // a last line with no end is still being written
		}
		var e Event
		err = json.Unmarshal(line, &e)
		if e.Version > version {
			err = fmt.Errorf("%s:%d has version %d, and this release reads version %d: upgrade toolfab", file.Name(), number, e.Version, version)
		} else if err != nil || e.Version == 0 {
			err = fmt.Errorf("%s:%d is no audit record", file.Name(), number)
		}
		if !yield(e, err) {
			return false
		}
	}
}
