package audit

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"runtime"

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

// A File appends to a log. It keeps its descriptor, so that calls are still
// recorded when the process can open no more. It is not safe for concurrent use.
type File struct {
	files Files
	open  *os.File
	info  fs.FileInfo
	// whole means that the file is known to end with a whole line.
	whole bool
}

// Open starts or continues the log.
func (f Files) Open() (*File, error) {
	file := &File{files: f}
	_, err := file.Write(nil)
	if err != nil {
		file.Close()
	}
	return file, err
}

// Close frees the descriptor.
func (f *File) Close() {
	if f.open != nil {
		_ = f.open.Close() // each write has reported its own error
		f.open = nil
	}
}

// Write appends whole lines. After an error its count covers only whole lines too.
func (f *File) Write(lines []byte) (int, error) {
	if runtime.GOOS == "windows" {
		defer f.Close() // an open file could not be rotated
	}
	// If the newest file cannot be opened, the lines go to the one before it.
	if err := f.follow(); f.open == nil {
		return 0, err
	}
	if len(lines) == 0 {
		return 0, nil
	}
	if !f.whole && f.endsMidLine() {
		if _, err := f.open.WriteString("\n"); err != nil {
			return 0, err
		}
	}
	n, err := f.open.Write(lines)
	if f.whole = err == nil; f.whole {
		return n, nil
	}
	complete := bytes.LastIndexByte(lines[:n], '\n') + 1
	f.takeBack(int64(n - complete))
	return complete, err
}

// follow opens the newest file, which this process or another may have rotated.
func (f *File) follow() error {
	path := f.files.Path
	info, err := os.Stat(path)
	if err == nil && info.Size() >= f.files.MaxSize {
		_ = f.files.rotate() // if a reader holds it on Windows, a later write will do
		info, err = os.Stat(path)
	}
	if err == nil && f.open != nil && os.SameFile(info, f.info) {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	file, err := textfile.Open(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE)
	if err != nil {
		return err
	}
	f.Close()
	f.open = file
	f.info, err = file.Stat()
	return err
}

// endsMidLine finds what a crash or a full disk has left.
func (f *File) endsMidLine() bool {
	info, err := f.open.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return false
	}
	file, err := os.Open(f.files.Path)
	if err != nil {
		return true // at worst this leaves an empty line
	}
	defer file.Close()
	var last [1]byte
	_, err = file.ReadAt(last[:], info.Size()-1)
	return err != nil || last[0] != '\n'
}

// takeBack removes the half line of a failed write, unless another process has written since.
func (f *File) takeBack(n int64) {
	end, _ := f.open.Seek(0, io.SeekCurrent)
	if info, err := f.open.Stat(); n > 0 && err == nil && info.Size() == end {
		_ = f.open.Truncate(end - n) // else the next write starts a new line
	}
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
		if len(line) == 1 {
			continue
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
