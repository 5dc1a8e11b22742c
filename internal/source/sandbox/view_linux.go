package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/toolfab/toolfab/internal/inventory"
)

// A mount is one thing in the sandbox's file system.
type mount struct {
	Kind         mountKind
	Path, Source string
	Write        bool
}

type mountKind int

const (
	bound     mountKind = iota // the machine's file or folder at Source
	device                     // the machine's device at Source
	link                       // a symbolic link to Source
	folder                     // a read-only folder that holds only other mounts
	empty                      // a folder, unless there is one
	scratch                    // a folder in memory
	processes                  // the sandbox's own /proc
)

// mostEntries bounds a folder whose entries are mounted one by one.
const mostEntries = 2000

// A view works out which files a program sees.
//
// A mount over a private file would not do, as it goes when the file is
// replaced. So each folder on the way to something private is rebuilt from its
// other entries, and nothing that is made in the real one later shows.
type view struct {
	granted   map[string]bool // whether each may be written
	private   []string
	rebuilt   map[string]bool
	untrusted []string
	planned   map[string]mount
}

func newView(spec inventory.Sandbox) (*view, error) {
	v := &view{granted: map[string]bool{}, rebuilt: map[string]bool{"/": true}, planned: map[string]mount{}}
	for _, path := range spec.Untrusted {
		if r, err := follow(path); err == nil { // else its own sandbox does not start
			v.untrusted = append(v.untrusted, r.end)
		}
	}
	if err := v.hide(spec.Private); err != nil {
		return nil, err
	}
	for i, path := range slices.Concat(spec.Read, spec.Write) {
		if err := v.grant(path, i >= len(spec.Read)); err != nil {
			return nil, err
		}
	}
	if err := v.checkHardLinks(); err != nil {
		return nil, err
	}
	v.addSystem()
	return v, nil
}

func (v *view) hide(paths []string) error {
	table, err := readMountTable()
	if err != nil {
		return err
	}
	// These hold the user's logins, and the caches of other sandboxes.
	for _, find := range []func() (string, error){os.UserConfigDir, os.UserCacheDir} {
		if dir, err := find(); err == nil {
			paths = append(slices.Clip(paths), filepath.Join(dir, "toolfab"))
		}
	}
	for _, path := range paths {
		r, err := follow(path)
		if err != nil {
			return err
		}
		if withinAny(r.end, ownPaths()) {
			continue // such as /dev/stdout
		}
		names := table.aliases(r.end)
		v.private = append(v.private, names...)
		for _, l := range r.links { // so that none can be pointed elsewhere
			names = append(names, table.aliases(l.Path)...)
		}
		for _, name := range names {
			for dir := filepath.Dir(name); !v.rebuilt[dir]; dir = filepath.Dir(dir) {
				v.rebuilt[dir] = true
			}
		}
	}
	return nil
}

// ownPaths are never the machine's.
func ownPaths() []string { return []string{"/proc", "/dev", ownFolder} }

// isPrivate also covers the copies that editors and rotation leave beside a file, such as .env~.
func (v *view) isPrivate(path string) bool {
	dir, name := filepath.Split(path)
	return withinAny(path, ownPaths()) || withinAny(path, v.private) || slices.ContainsFunc(v.private, func(private string) bool {
		home, original := filepath.Split(private)
		before, after, found := strings.Cut(name, original)
		return home == dir && found && strings.Trim(before, ".#") == "" && strings.IndexAny(after, ".~#") == 0
	})
}

// checkHardLinks refuses a private file that may have a second name in a listed folder.
func (v *view) checkHardLinks() error {
	for _, private := range v.private {
		paths := []string{private}
		entries, _ := os.ReadDir(private) // most are files
		for _, entry := range entries {
			paths = append(paths, filepath.Join(private, entry.Name()))
		}
		for _, path := range paths {
			if listed := v.mayHoldLinkTo(path); listed != "" {
				return fmt.Errorf("%s has a second name (a hard link), which may be in %s: replace the file with a copy of itself", path, listed)
			}
		}
	}
	return nil
}

func (v *view) mayHoldLinkTo(path string) string {
	var file, other syscall.Stat_t
	if syscall.Lstat(path, &file) != nil || file.Mode&syscall.S_IFMT != syscall.S_IFREG || file.Nlink < 2 {
		return ""
	}
	for listed := range v.granted {
		if syscall.Stat(listed, &other) == nil && other.Dev == file.Dev {
			return listed
		}
	}
	return ""
}

// reach follows a path that the program is to have.
func (v *view) reach(path string) (route, error) {
	r, err := follow(path)
	if err != nil {
		return r, err
	}
	for _, l := range r.links {
		if withinAny(l.Path, v.untrusted) {
			return r, fmt.Errorf("%s leads through the link %s, which a sandbox can change: list where it should lead", path, l.Path)
		}
	}
	if v.isPrivate(r.end) {
		return r, fmt.Errorf("%s is kept from every sandbox: list another path", path)
	}
	if _, err := os.Stat(r.end); errors.Is(err, fs.ErrNotExist) {
		return r, fmt.Errorf("%s does not exist: create it, or take it off the list", path)
	} else if err != nil {
		return r, err
	}
	for _, l := range r.links {
		if !withinAny(l.Path, ownPaths()) {
			v.planned[l.Path] = l
		}
	}
	return r, nil
}

func (v *view) grant(path string, write bool) error {
	r, err := v.reach(path)
	if err == nil {
		v.granted[r.end] = write
	}
	return err
}

// offer lets the program read a path, if it exists and may be shown. It leaves what is listed as it is.
func (v *view) offer(path string) {
	if r, err := v.reach(path); err == nil && filepath.IsAbs(path) && !withinAny(r.end, slices.Collect(maps.Keys(v.granted))) {
		v.granted[r.end] = false
	}
}

// mounts returns all that the program sees, each folder before its contents.
func (v *view) mounts(workDir, cache string) ([]mount, error) {
	v.addOwn()
	for _, path := range slices.Sorted(maps.Keys(v.granted)) {
		if err := v.show(path, v.granted[path]); err != nil {
			return nil, err
		}
	}
	if r, err := follow(workDir); err == nil {
		for _, m := range append(r.links, mount{Kind: empty, Path: r.end}) {
			if _, taken := v.planned[m.Path]; !taken {
				v.planned[m.Path] = m
			}
		}
	}
	if r, err := follow(cache); err == nil && cache != "" {
		v.planned[homeFolder] = mount{bound, homeFolder, r.end, true}
	}
	v.sealUnderTmp()
	delete(v.planned, "/")
	return slices.SortedFunc(maps.Values(v.planned), func(a, b mount) int { return strings.Compare(a.Path, b.Path) }), nil
}

// sealUnderTmp makes the folders that lead to a mount read-only in the private
// /tmp too, where a write would seem to work and be lost.
func (v *view) sealUnderTmp() {
	if v.planned["/tmp"].Kind != scratch {
		return
	}
	for _, path := range slices.Collect(maps.Keys(v.planned)) {
		if rest, ok := strings.CutPrefix(path, "/tmp/"); ok {
			name, _, _ := strings.Cut(rest, "/")
			if m, taken := v.planned["/tmp/"+name]; !taken || m.Kind == empty {
				v.planned["/tmp/"+name] = mount{Kind: folder, Path: "/tmp/" + name}
			}
		}
	}
}

func (v *view) show(path string, write bool) error {
	if !v.rebuilt[path] {
		v.planned[path] = mount{bound, path, path, write}
		return nil
	}
	v.planned[path] = mount{Kind: folder, Path: path, Write: write}
	entries, err := os.ReadDir(path)
	if err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	if len(entries) > mostEntries {
		return fmt.Errorf("%s leads to the gateway's own files, and has over %d entries to keep apart from them: list a folder inside it", path, mostEntries)
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		if v.isPrivate(child) || child == "/tmp" {
			continue
		}
		if target, err := os.Readlink(child); err == nil {
			v.planned[child] = mount{Kind: link, Path: child, Source: target}
		} else if entry.IsDir() || entry.Type().IsRegular() {
			if err := v.show(child, write); err != nil {
				return err
			}
		}
	}
	return nil
}

func (v *view) addOwn() {
	v.planned["/proc"] = mount{Kind: processes, Path: "/proc"}
	for _, path := range []string{"/tmp", "/dev/shm", homeFolder} {
		v.planned[path] = mount{Kind: scratch, Path: path, Write: true}
	}
	for _, path := range []string{"/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"} {
		v.planned[path] = mount{Kind: device, Path: path, Source: path}
	}
	for path, target := range map[string]string{"/dev/fd": "", "/dev/stdin": "/0", "/dev/stdout": "/1", "/dev/stderr": "/2"} {
		v.planned[path] = mount{Kind: link, Path: path, Source: "/proc/self/fd" + target}
	}
}
