package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A route is where a path leads, and the symbolic links on the way. Its end need not exist.
type route struct {
	end   string
	links []mount
}

func follow(path string) (route, error) {
	const mostLinks = 40
	r := route{end: "/"}
	for rest := strings.Split(path, "/"); len(rest) > 0; {
		next := filepath.Join(r.end, rest[0])
		rest = rest[1:]
		target, err := os.Readlink(next)
		if err != nil {
			r.end = next
			continue
		}
		if r.links = append(r.links, mount{Kind: link, Path: next, Source: target}); len(r.links) > mostLinks {
			return r, fmt.Errorf("%s leads through too many links", path)
		}
		if filepath.IsAbs(target) {
			r.end = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return r, nil
}

// within reports whether a path is a folder or lies under it.
func within(path, dir string) bool {
	return dir == "/" || path == dir || strings.HasPrefix(path, dir+"/")
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}

// A mountTable says which part of which file system stands where on this machine.
type mountTable []mountEntry

type mountEntry struct{ device, root, point string }

func readMountTable() (table mountTable, err error) {
	text, err := os.ReadFile("/proc/self/mountinfo")
	unescape := func(field string) string {
		if plain, err := strconv.Unquote(`"` + strings.ReplaceAll(field, `"`, `\"`) + `"`); err == nil {
			return plain
		}
		return field
	}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Split(line, " "); len(fields) > 4 {
			table = append(table, mountEntry{fields[2], unescape(fields[3]), unescape(fields[4])})
		}
	}
	return table, err
}

// aliases lists the paths at which bind mounts show a path, or a part of it.
func (t mountTable) aliases(path string) []string {
	var home mountEntry
	for _, m := range t {
		if within(path, m.point) && len(m.point) >= len(home.point) {
			home = m
		}
	}
	inner, paths := filepath.Join(home.root, strings.TrimPrefix(path, home.point)), []string{path}
	for _, m := range t {
		switch {
		case m.device != home.device || m == home:
		case within(inner, m.root):
			paths = append(paths, filepath.Join(m.point, strings.TrimPrefix(inner, m.root)))
		case within(m.root, inner):
			paths = append(paths, m.point)
		}
	}
	return paths
}
