package inventory

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// Exposures warns of each server that is given the inventory, its .env or a
// folder that holds them. Its callers may read the secrets and change the rules.
func (inv *Inventory) Exposures() (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(inv.Services)) {
		if warning := inv.Exposure(name); warning != "" {
			warnings = append(warnings, warning)
		}
	}
	return warnings
}

// Exposure is the warning of [Inventory.Exposures] for one service, or "".
func (inv *Inventory) Exposure(name string) string {
	s := inv.Services[name]
	if s.Sandbox != nil { // which hides those files
		return ""
	}
	server, _, _ := s.Locate(filepath.Dir(inv.Path)) // one that cannot be found exposes nothing
	for i, arg := range server.Args {
		if isLaunched(server, i) {
			continue
		}
		// A path may be a flag's value, one of a list, or a side of a volume.
		for _, path := range append(strings.FieldsFunc(arg, func(r rune) bool { return strings.ContainsRune("=,:;", r) }), arg) {
			if path == "~" {
				path = "~/"
			}
			if path != "" && inv.isWithin(resolvePath(server.Cwd, path)) {
				return fmt.Sprintf("%s: the argument %q of %s covers the inventory, so a caller may be able to read .env and change the rules: give it another folder or a sandbox, or move the inventory",
					s.At, path, name)
			}
		}
	}
	return ""
}

// isLaunched reports whether an argument tells a launcher where the server's own code is.
func isLaunched(server discover.Server, i int) bool {
	before := strings.TrimSuffix(filepath.Base(server.Command), ".exe")
	isUV := strings.HasPrefix(before, "uv")
	if i > 0 {
		before = server.Args[i-1]
	}
	return before == "run" || before == "node" || isUV && slices.Contains([]string{"--directory", "--project", "--from"}, before)
}

func (inv *Inventory) isWithin(path string) bool {
	outer, err := os.Stat(path)
	if err != nil {
		return false
	}
	for _, file := range []string{inv.Path, dotenvOf(inv.Path)} {
		if resolved, err := filepath.EvalSymlinks(file); err == nil {
			file = resolved
		}
		for last := ""; file != last; last, file = file, filepath.Dir(file) {
			if info, err := os.Stat(file); err == nil && os.SameFile(info, outer) {
				return true
			}
		}
	}
	return false
}
