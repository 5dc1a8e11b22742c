package install

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolfab/toolfab/internal/base/confedit"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

const recordVersion = 1

// A record lists what has been installed in one editor, oldest first.
type record struct {
	Version int    `json:"version"`
	Steps   []step `json:"steps"`
}

// A step is one change to one file.
type step struct {
	Path string `json:"path"`
	// Before is empty if the file did not exist, and After is the digest of what was written.
	Before  []byte `json:"before"`
	Created bool   `json:"created,omitempty"`
	After   string `json:"after"`
	// Members are the paths of the entries that were removed, added or replaced.
	Members [][]string `json:"members"`
	// Folder is the outermost one that had to be made for the file.
	Folder string `json:"folder,omitempty"`
}

func digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

func firstMissing(path string) (missing string) {
	for dir := filepath.Dir(path); dir != missing; missing, dir = dir, filepath.Dir(dir) {
		if _, err := os.Lstat(dir); err == nil {
			break
		}
	}
	return missing
}

func (e Editor) recordPath() string { return filepath.Join(e.Records, e.Name+".json") }

func (e Editor) readRecord() (r record, err error) {
	data, err := os.ReadFile(e.recordPath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return record{Version: recordVersion}, nil
	case err != nil:
		return r, err
	case json.Unmarshal(data, &r) != nil && r.Version <= recordVersion:
		return r, fmt.Errorf("%s is damaged: move it away, which gives up undoing earlier installs", e.recordPath())
	case r.Version > recordVersion:
		return r, fmt.Errorf("%s was written by a later release: upgrade Toolfab", e.recordPath())
	}
	return r, nil
}

// writeRecord leaves no file once nothing is left to undo.
func (e Editor) writeRecord(r record) error {
	if len(r.Steps) == 0 {
		return os.Remove(e.recordPath())
	}
	return textfile.Replace(e.recordPath(), rawjson.Marshal(r), true)
}

// Undo takes back every install in the editor, the latest first. The inventory
// keeps its copies, which other editors may use.
func (e Editor) Undo() error {
	if err := discover.CheckSource(e.Name); err != nil {
		return err
	}
	r, err := e.readRecord()
	if err != nil {
		return err
	}
	if len(r.Steps) == 0 {
		return fmt.Errorf("there is no install in %s to undo", e.Name)
	}
	for i, s := range slices.Backward(r.Steps) {
		if err := e.undo(s); err != nil {
			return fmt.Errorf("%w\nThe file was left alone, and its backup is kept: run --undo again once it is in order", err)
		}
		r.Steps = r.Steps[:i]
		if err := e.writeRecord(r); err != nil {
			return err
		}
	}
	return nil
}

func (e Editor) undo(s step) error {
	f, err := open(s.Path)
	if err != nil {
		return err
	}
	report := "Restored " + s.Path
	switch untouched := digest(f.Data) == s.After; {
	case s.Created && f.Data == nil:
		return nil
	case s.Created && untouched:
		report, err = "Removed "+s.Path+", which install had made", s.removeFile()
	case untouched:
		err = f.Rewrite(s.Before, os.ModePerm)
	case f.Data == nil:
		err = f.Rewrite(s.Before, 0o600) // it may hold secrets, and its permissions are lost
	default:
		if err = e.restoreEntries(s, f.doc); err == nil {
			err = f.Rewrite(f.doc.Bytes(), os.ModePerm)
		}
		report = "Restored the entries of " + s.Path + ", and kept what else has changed since"
	}
	if err == nil {
		e.Reportf("%s", report)
	}
	return err
}

// removeFile removes a file that install made, and the folders made for it that are then empty.
func (s step) removeFile() error {
	path, err := filepath.EvalSymlinks(s.Path)
	if err == nil {
		err = os.Remove(path)
	}
	for dir := filepath.Dir(s.Path); s.Folder != "" && len(dir) >= len(s.Folder) && os.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
	return err
}

// restoreEntries is for a file that has changed since the step.
func (e Editor) restoreEntries(s step, doc *confedit.Document) error {
	before, err := confedit.Parse(confedit.FormatOf(s.Path), s.Before)
	for _, member := range s.Members {
		if err != nil || len(member) == 0 {
			break
		}
		switch name, was, now := member[len(member)-1], before.Get(member...), doc.Get(member...); {
		case confedit.Equal(was, now):
		case was == nil:
			err = doc.Delete(member)
		case now == nil || name == discover.GatewayName:
			err = doc.Copy(before, member)
		default:
			e.Warnf("%s has a new entry named %s, which stays: the earlier one is in the inventory", s.Path, name)
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.Path, err)
	}
	return nil
}
