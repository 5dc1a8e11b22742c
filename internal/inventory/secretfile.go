package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

const maxSecretFile = 1 << 20

var errEmptyFile = errors.New("it is empty")

// secretFiles are those that ${file:PATH} has read, each once.
type secretFiles struct {
	paths []string
	texts map[string]string
	// stamp is what stampLinked gave just before each was read.
	stamp string
}

// fromFile resolves the PATH or PATH:-default of a reference to a file.
func (v *variables) fromFile(reference string, depth int) (text string, isDefault bool, err error) {
	written, fallback, hasFallback := cutDefault(reference)
	name, err := v.expand(written, depth+1)
	if err != nil {
		return "", false, err
	} else if name == "" {
		return "", false, errors.New("${file:} names no file: write ${file:PATH}")
	}
	path, err := filepath.Abs(resolvePath(filepath.Dir(v.path), name))
	if err != nil {
		return "", false, err
	}
	text, err = v.files.read(path)
	switch {
	case err == nil:
		return text, false, nil
	case hasFallback && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errEmptyFile)):
		return fallback, true, nil
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	if name != written { // a variable's value may be a secret
		path = written
	}
	return "", false, fmt.Errorf("cannot read a value from %s (%v): put it there as text, or correct ${file:%s}", path, err, written) //nolint:errorlint // a missing inventory is what matches fs.ErrNotExist
}

// cutDefault cuts at the first :- that is not inside a variable.
func cutDefault(reference string) (path, fallback string, found bool) {
	for i := 0; i < len(reference); i++ {
		if rest, ok := strings.CutPrefix(reference[i:], ":-"); ok {
			return reference[:i], rest, true
		} else if rest, ok := strings.CutPrefix(reference[i:], "${"); ok {
			i += len("${") + closingBrace(rest)
		}
	}
	return reference, "", false
}

func (f *secretFiles) read(path string) (string, error) {
	if text, ok := f.texts[path]; ok {
		return text, nil
	}
	if !slices.Contains(f.paths, path) {
		f.paths, f.stamp = append(f.paths, path), f.stamp+stampLinked(path)
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // opening a pipe would wait for ever
		return "", errors.New("it is not a file")
	}
	data, err := textfile.Read(path, maxSecretFile)
	if err != nil {
		return "", err
	}
	text := strings.TrimSuffix(string(data), "\n")
	if text == "" {
		return "", errEmptyFile
	}
	if f.texts == nil {
		f.texts = map[string]string{}
	}
	f.texts[path] = text
	return text, nil
}

// stampLinked also changes when a link is swapped for one to a file of the same
// size and time, as that of a mounted secret may be.
func stampLinked(paths ...string) string {
	var stamp strings.Builder
	for _, path := range paths {
		target, _ := filepath.EvalSymlinks(path) // a missing file has no stamp
		stamp.WriteString(textfile.Stamp(target))
	}
	return stamp.String()
}

// noteFiles tells the inventory and each service which of their values came from files.
func (inv *Inventory) noteFiles(files secretFiles) {
	inv.files, inv.Stamp = files.paths, inv.Stamp+files.stamp
	for _, path := range files.paths {
		if text := strings.TrimSpace(files.texts[path]); text != "" { // a program may trim it before it repeats it
			inv.Secrets = append(inv.Secrets, text)
		}
	}
	if inv.Secrets == nil {
		return
	}
	for name, s := range inv.Services {
		entry := rawjson.Marshal(s)
		for _, text := range inv.Secrets {
			if quoted := rawjson.Marshal(text); bytes.Contains(entry, quoted[1:len(quoted)-1]) {
				s.Secrets = append(s.Secrets, text)
			}
		}
		inv.Services[name] = s
	}
}

// StampNow equals the inventory's Stamp until a file that it was read from changes.
func (inv *Inventory) StampNow() string { return Stamp(inv.Path) + stampLinked(inv.files...) }
