package target

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"github.com/toolfab/toolfab/internal/base/proc"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/inventory"
)

// serveCommand runs a program built on toolfab.Main for the inventory of a
// folder. It leaves nothing in that folder, unless it joins a process that
// already keeps its state there.
func (t *Target) serveCommand(dir, program string, args ...string) (proc.Command, error) {
	c := proc.Command{
		Path: program, Args: append(args, "--log-level", "warn", "--log-format", "json"),
		Stderr: &warnings{warnf: t.options.Warnf},
	}
	if inventory.Served(dir) || os.Getenv(inventory.StateVariable) != "" {
		return c, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return c, fmt.Errorf("no folder for the inventory's state (%w): set TOOLFAB_STATE_DIR", err)
	}
	state := filepath.Join(cache, "toolfab", "state", fmt.Sprintf("%.8x", sha256.Sum256([]byte(dir))))
	c.Env = append(os.Environ(), inventory.StateVariable+"="+state)
	return c, nil
}

func (t *Target) inventoryCommand(path string) (proc.Command, error) {
	self, err := os.Executable()
	if err != nil {
		return proc.Command{}, err
	}
	return t.serveCommand(filepath.Dir(path), self, "serve", "--stdio", "-i", path)
}

// goCommand runs in the package's folder, where its module and inventory are.
func (t *Target) goCommand(dir, pkg string) (proc.Command, error) {
	c, err := t.serveCommand(dir, "go", "run", pkg, "serve", "--stdio")
	c.Dir = dir
	return c, err
}

// warnings passes on the log of a served inventory, without which a service that
// failed to start would just be missing from the list.
type warnings struct {
	warnf   func(format string, args ...any)
	partial []byte
}

func (w *warnings) Write(p []byte) (int, error) {
	const longest = 64 << 10
	for piece := range bytes.Lines(p) {
		if len(w.partial) < longest {
			w.partial = append(w.partial, piece...)
		}
		if piece[len(piece)-1] != '\n' {
			continue
		}
		record, _ := rawjson.Parse(w.partial)
		if text := term.LogLine(record); text != "" {
			w.warnf("%s", text)
		}
		w.partial = nil
	}
	return len(p), nil
}
