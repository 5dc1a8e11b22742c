package inventory

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/toolfab/toolfab/internal/base/hostrule"
)

// LockFile is the name of the lock, which lies beside the inventory.
const LockFile = "toolfab.lock"

// A Sandbox confines a service's programs. The value true stands for one that lists nothing.
type Sandbox struct {
	Read    []string `yaml:"read" inv:"path,filled"`
	Write   []string `yaml:"write" inv:"path,filled"`
	Network []string `yaml:"network"`

	// Private lists the files and folders that no sandbox may reach, and
	// Untrusted those that any sandbox writes. They are part of the service's
	// entry, so that a reload which changes them replaces its programs.
	Private   []string `yaml:"-"`
	Untrusted []string `yaml:"-"`
	// HostsFault is why the host files of a devices service cannot be read.
	// Private then lacks the secrets that they name.
	HostsFault string `yaml:"-"`
}

func (s *Sandbox) check() error {
	if _, err := hostrule.Parse(s.Network); err != nil {
		return fault("network", "%v", err)
	}
	return nil
}

// completeSandboxes tells each sandbox what the rest of the file means for it.
// The decoder found the files that are given.
func (inv *Inventory) completeSandboxes(files []string) {
	var boxes []*Sandbox
	var untrusted []string
	for _, s := range inv.Services {
		if s.Sandbox != nil {
			boxes, untrusted = append(boxes, s.Sandbox), append(untrusted, s.Sandbox.Write...)
		}
	}
	if boxes == nil {
		return
	}
	dir := filepath.Dir(inv.Path)
	private := slices.Concat(files, []string{inv.Path, dotenvOf(inv.Path), filepath.Join(dir, LockFile), inv.StateDir, filepath.Join(dir, stateFolder)})
	secrets := slices.Clone(inv.files)
	var hostsFault string
	for _, name := range slices.Sorted(maps.Keys(inv.Services)) {
		if d := inv.Services[name].Devices; d != nil {
			inv.follow(d.Hosts, d.Groups, d.Defaults) // they may come to name other secrets
			keys, err := d.keyFiles()
			if err != nil {
				hostsFault = err.Error()
			}
			inv.follow(d.secretFiles()...)
			private, secrets = append(private, keys...), append(secrets, d.secretFiles()...)
		}
	}
	for _, path := range secrets {
		// With its target, so that a swapped link changes the entry, and the sandbox is made anew.
		target, _ := filepath.EvalSymlinks(path)
		private = append(private, path, target)
	}
	private = slices.DeleteFunc(private, func(path string) bool { return path == "" })
	slices.Sort(private)
	slices.Sort(untrusted)
	private = slices.Compact(private)
	for _, box := range boxes {
		box.Private, box.Untrusted, box.HostsFault = private, untrusted, hostsFault
	}
}

// follow makes a change to the files count as one to the inventory.
func (inv *Inventory) follow(paths ...string) {
	paths = slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return path == "" })
	inv.files, inv.Stamp = slices.Concat(inv.files, paths), inv.Stamp+stampLinked(paths...)
}

// KeepPrivate lets the sandboxes run on while a host file has a fault: they hide
// all that the last inventory hid, since the last hosts stay in use.
func (inv *Inventory) KeepPrivate(last *Inventory) {
	var hidden []string
	for _, s := range last.Services {
		if box := s.Sandbox; box != nil && box.HostsFault == "" {
			hidden = box.Private // all have the same
		}
	}
	for _, s := range inv.Services {
		if box := s.Sandbox; box != nil && box.HostsFault != "" && hidden != nil {
			box.Private, box.HostsFault = slices.Compact(slices.Sorted(slices.Values(slices.Concat(box.Private, hidden)))), ""
		}
	}
}
