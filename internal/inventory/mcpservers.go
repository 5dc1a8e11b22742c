package inventory

import (
	"bytes"
	"fmt"
	"slices"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/discover"
	"github.com/toolfab/toolfab/internal/yamljson"
)

// asServersFile recognises an editor's configuration and returns it as JSON,
// given how it parsed as YAML. JSON with comments may be no YAML at all.
func asServersFile(text []byte, root *yaml.Node, parseErr error) ([]byte, bool) {
	start := bytes.TrimSpace(text)
	commented := bytes.HasPrefix(start, []byte("/"))
	isJSON := commented || bytes.HasPrefix(start, []byte("{"))
	if isJSON && !bytes.Contains(text, []byte(`"services"`)) || parseErr != nil || commented {
		named := bytes.Contains(text, []byte(`"mcpServers"`)) || bytes.Contains(text, []byte(`"servers"`))
		if named || parseErr != nil {
			return text, isJSON && named
		}
	}
	for key := range yamljson.Entries(root) {
		if root.Kind == yaml.MappingNode && key.Value == "mcpServers" {
			return yamljson.Encode(root), true
		}
	}
	return nil, false
}

// servers makes a service of each entry of an mcpServers file.
func (d *decoder) servers(text []byte, inv *Inventory) error {
	// Ignoring these would leave a gateway without the guards that its owner wrote.
	if root, err := yamljson.Parse(text, inv.Limits.Depth); err == nil {
		for key := range yamljson.Entries(root) {
			if slices.Contains([]string{"services", "gateway", "broker"}, key.Value) {
				return fmt.Errorf("%s: a file with mcpServers cannot have the key %q: move the servers under services", d.file, key.Value)
			}
		}
	}
	env := discover.System()
	env.Dir, env.Lookup = d.dir, d.vars.lookup
	entries, warnings, err := discover.Parse(env, d.file, text)
	if err != nil {
		return err
	}
	inv.Services, inv.Warnings = map[string]Service{}, warnings
	for _, entry := range entries {
		server, warnings, err := entry.Resolve()
		if inv.Warnings = append(inv.Warnings, warnings...); err != nil {
			inv.Warnings = append(inv.Warnings, err.Error())
			continue
		}
		name := freeName(entry.Name, entries, inv.Services)
		s := Service{At: Position{d.file, max(entry.Line, 1)}, Timeout: server.Timeout}
		if server.Transport == discover.Stdio {
			s.Command, s.Args, s.Env, s.Cwd = server.Command, server.Args, server.Env, resolvePath(d.dir, server.Cwd)
		} else {
			s.URL, s.Headers = server.URL, server.Headers
		}
		if server.Transport == discover.SSE {
			s.Transport = "sse"
		}
		inv.Services[name] = s
		d.noteExpanded(join("services", name), entry.Written, server)
	}
	return nil
}

// freeName mends an entry's name, and keeps it from taking another's.
func freeName(written string, entries []discover.Entry, services map[string]Service) string {
	name := mendName(written)
	for n := 2; ; n++ {
		_, taken := services[name]
		claimed := name != written && slices.ContainsFunc(entries, func(e discover.Entry) bool { return e.Name == name })
		if !taken && !claimed && name != BuiltinService {
			return name
		}
		name = fmt.Sprintf("%s_%d", mendName(written), n)
	}
}

func (d *decoder) noteExpanded(path string, written, resolved discover.Server) {
	d.expanded[path+".url"] = written.URL != resolved.URL
	d.expanded[path+".command"] = written.Command != resolved.Command
	d.expanded[path+".cwd"] = written.Cwd != resolved.Cwd
	for i, arg := range resolved.Args {
		d.expanded[fmt.Sprintf("%s.args[%d]", path, i)] = i >= len(written.Args) || written.Args[i] != arg
	}
}
