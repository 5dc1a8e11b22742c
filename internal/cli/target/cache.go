package target

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// What is cached between commands is in the user's cache folder, under a
// hash since addresses and arguments may hold secrets. Losing it costs only
// time, so failures are ignored; a new layout gets a new folder.

const (
	cacheVersion  = "v1"
	maxCacheFiles = 2000
	// eraCacheTime is how long it may take to notice that a server was upgraded.
	eraCacheTime = 24 * time.Hour
)

func cachePath(id, kind string) string {
	dir, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, "toolfab", "targets", cacheVersion, fmt.Sprintf("%.16x.%s", sha256.Sum256([]byte(id)), kind))
}

func writeCache(path string, data []byte) {
	if path == "" {
		return
	}
	if _, err := os.Stat(path); err != nil {
		if all, _ := os.ReadDir(filepath.Dir(path)); len(all) >= maxCacheFiles {
			os.RemoveAll(filepath.Dir(path))
		}
	}
	_ = textfile.Replace(path, data, false)
}

func hadSessions(id string) bool {
	info, err := os.Stat(cachePath(id, "sessions"))
	return err == nil && time.Since(info.ModTime()) < eraCacheTime
}

func rememberSessions(id string) { writeCache(cachePath(id, "sessions"), nil) }

func forgetSessions(id string) { os.Remove(cachePath(id, "sessions")) }

// Names are what the shell can complete for a target.
type Names struct {
	Tools     []Name `json:"tools,omitempty"`
	Prompts   []Name `json:"prompts,omitempty"`
	Resources []Name `json:"resources,omitempty"`
}

// A Name is a word to complete, with the words that may follow it: the
// arguments of a tool or prompt, or the values of an argument.
type Name struct {
	Name string `json:"name"`
	Help string `json:"help,omitempty"`
	Next []Name `json:"next,omitempty"`
}

// Remember stores the names that were last listed.
func (t *Target) Remember(names Names) { writeCache(cachePath(t.id, "names"), rawjson.Marshal(names)) }

// Recall returns what Remember stored, if anything.
func (t *Target) Recall() (names Names) {
	if data, err := textfile.Read(cachePath(t.id, "names"), textfile.Limit); err == nil {
		_ = json.Unmarshal(data, &names)
	}
	return names
}
