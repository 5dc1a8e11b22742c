package textfile_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/toolfab/toolfab/internal/base/textfile"
)

func TestCreateKeepsWhatReplaceOverwrites(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "file")
	expect := func(want string, errs ...error) {
		t.Helper()
		got, err := os.ReadFile(path)
		files, _ := os.ReadDir(filepath.Dir(path))
		if err = errors.Join(append(errs, err)...); err != nil || string(got) != want || len(files) != 1 {
			t.Errorf("got %q among %v, want %q alone: %v", got, files, want, err)
		}
	}
	expect("first", textfile.Create(path, []byte("first")), textfile.Create(path, []byte("second")))
	expect("third", textfile.Replace(path, []byte("third"), true))
}
