package manual

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestStoredFormatsAreListed(t *testing.T) {
	formats := page(filepath.Join(root, "docs/stored-formats.md"))
	for _, fixture := range formats.find("`([^`]*/testdata/[^`]*)`") {
		if _, err := os.Stat(filepath.Join(root, fixture)); err != nil {
			t.Error(err)
		}
	}
	listed, found := formats.find("`(toolfab_\\w+)`"), map[string]bool{}
	must(0, filepath.WalkDir(filepath.Join(root, "internal"), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go") {
			for _, name := range page(path).find(`(?i)(?:bucket|stream)\w*\s*[:=]\s*"(toolfab_\w+)"`) {
				if found[name] = true; !slices.Contains(listed, name) {
					t.Errorf("%s has the store %s: give its records a version and a fixture, and add it to %s", path, name, formats)
				}
			}
		}
		return err
	}))
	for _, name := range listed {
		if !found[name] {
			t.Errorf("%s lists %s, which is not in the source", formats, name)
		}
	}
}
