package inventory

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/base/yamljson"
)

// Load reads an inventory and creates nothing. A fault in the file is reported
// with its line, and a missing file matches [fs.ErrNotExist].
func Load(path string) (*Inventory, error) { return read(path, false) }

// LoadRules reads only the keys that verdicts depend on, so it needs no secret.
// It takes sign-in to be on, and a fixed value whose variable is not set is ***.
func LoadRules(path string) (*Inventory, error) { return read(path, true) }

// LoadBroker is for a file that does not load: it gives the defaults and, if
// that key can be read, the broker, so that what runs can still be reached.
func LoadBroker(path string) (*Inventory, error) {
	vars := newVariables(dotenvOf(path))
	inv, err := Default().parse(path, nil, vars, false)
	if err != nil {
		return nil, err
	}
	text, _ := textfile.Read(path, int64(inv.Limits.Config)) // Load has reported these two errors
	root, _ := yamljson.Parse(text, inv.Limits.Depth)
	if root == nil || root.Kind != yaml.MappingNode {
		return inv, nil
	}
	d := &decoder{file: path, dir: filepath.Dir(inv.Path), vars: vars, expanded: inv.expanded}
	for key, value := range yamljson.Entries(root) {
		if key.Value == "broker" {
			err = d.value(value, reflect.ValueOf(&inv.Broker).Elem(), place{path: key.Value, line: key.Line})
		}
	}
	return inv, err
}

func read(path string, rulesOnly bool) (*Inventory, error) {
	inv := Default()
	inv.Stamp = Stamp(path)
	text, err := textfile.Read(path, int64(inv.Limits.Config))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w: name an inventory with -i, or write one with toolfab init", path, fs.ErrNotExist)
	case errors.Is(err, textfile.ErrTooLarge):
		return nil, fmt.Errorf("%w (limits.config)", err)
	case err != nil:
		return nil, err
	}
	return inv.parse(path, text, newVariables(dotenvOf(path)), rulesOnly)
}

// parse fills an inventory that has its defaults.
func (inv *Inventory) parse(path string, text []byte, vars *variables, rulesOnly bool) (_ *Inventory, err error) {
	if inv.Path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	dir := filepath.Dir(inv.Path)
	inv.StateDir = filepath.Join(dir, stateFolder)
	if moved := os.Getenv(StateVariable); moved != "" {
		if inv.StateDir, err = filepath.Abs(moved); err != nil {
			return nil, err
		}
	}
	inv.expanded = map[string]bool{}
	d := &decoder{file: path, dir: dir, vars: vars, expanded: inv.expanded, rulesOnly: rulesOnly}
	inv.Gateway.Auth.Tokens = rulesOnly
	if err := d.inventory(text, inv); err != nil {
		return nil, err
	}
	if len(text) > int(inv.Limits.Config) {
		return nil, fmt.Errorf("%s: larger than %d bytes (limits.config)", path, inv.Limits.Config)
	}
	inv.markSecrets()
	inv.noteFiles(vars.files)
	inv.completeSandboxes(d.private)
	for name, s := range inv.Services {
		s.anchor(dir)
		inv.Services[name] = s
	}
	return inv, nil
}

// Stamp changes when an inventory's file or its .env does.
func Stamp(path string) string {
	path, _ = filepath.Abs(path) // Load reports the error
	return textfile.Stamp(path, dotenvOf(path))
}

func dotenvOf(path string) string { return filepath.Join(filepath.Dir(path), ".env") }

func (d *decoder) inventory(text []byte, inv *Inventory) error {
	if servers, ok := asJSONServers(text); ok {
		return d.servers(servers, inv)
	}
	root, err := yamljson.Parse(text, inv.Limits.Depth)
	if servers, ok := asServersFile(text, root); ok {
		return d.servers(servers, inv)
	}
	if syntax, ok := errors.AsType[*yamljson.Error](err); ok {
		return Position{d.file, syntax.Line}.Errorf("%s", syntax.Message)
	}
	inv.Empty = yamljson.IsNull(root)
	return d.value(root, reflect.ValueOf(inv).Elem(), place{line: root.Line})
}
