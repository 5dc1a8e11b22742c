package inventory

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/tailscale/hujson"
	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// A serversFile is an editor's configuration, as JSON that may have comments.
type serversFile struct {
	text []byte
	keys []string
}

// asJSONServers recognises one by its keys, at a fraction of the cost of reading it as YAML.
func asJSONServers(text []byte) (serversFile, bool) {
	file := serversFile{text: text}
	if startsAsJSON(text) {
		file.keys = jsonKeys(text)
	}
	return file, slices.Contains(file.keys, "mcpServers") || slices.Contains(file.keys, "servers")
}

func startsAsJSON(text []byte) bool {
	start := bytes.TrimSpace(text)
	return bytes.HasPrefix(start, []byte("{")) || bytes.HasPrefix(start, []byte("/"))
}

// asServersFile recognises one that is YAML, or broken. The root is nil if it is no YAML.
func asServersFile(text []byte, root *yaml.Node) (serversFile, bool) {
	file := serversFile{text: text}
	if root == nil && startsAsJSON(text) { // discovery has the better words for broken JSON
		return file, jsonKeys(text) == nil && bytes.Contains(text, []byte(`"mcpServers"`))
	}
	if root == nil || root.Kind != yaml.MappingNode {
		return file, false
	}
	for key := range yamljson.Entries(root) {
		file.keys = append(file.keys, key.Value)
	}
	if !slices.Contains(file.keys, "mcpServers") {
		return file, false
	}
	file.text = yamljson.Encode(root)
	return file, true
}

// maxBrackets keeps the recursive parser of JSON with comments within the stack.
const maxBrackets = 20_000

func jsonKeys(text []byte) (keys []string) {
	if object, err := rawjson.Parse(text); err == nil {
		for _, member := range object {
			keys = append(keys, member.Name)
		}
		return keys
	}
	if bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) > maxBrackets {
		return nil
	}
	doc, err := hujson.Parse(slices.Concat(text, []byte("\n")))
	if object, ok := doc.Value.(*hujson.Object); ok && err == nil {
		for _, member := range object.Members {
			keys = append(keys, member.Name.Value.(hujson.Literal).String())
		}
	}
	return keys
}

// servers makes a service of each entry of an mcpServers file.
func (d *decoder) servers(file serversFile, inv *Inventory) error {
	// Ignoring these would leave a gateway without the guards that its owner wrote.
	for _, key := range []string{"services", "gateway", "broker"} {
		if slices.Contains(file.keys, key) {
			return fmt.Errorf("%s: a file with mcpServers cannot have the key %q: move the servers under services", d.file, key)
		}
	}
	env := discover.System()
	env.Dir, env.Lookup = d.dir, d.vars.lookup
	env.File = func(path string) (string, error) {
		text, isDefault, err := d.vars.fromFile(path, 0)
		if isDefault {
			return d.vars.expand(text, 1)
		}
		return text, err
	}
	entries, warnings, err := discover.Parse(env, d.file, file.text)
	if err != nil {
		return err
	}
	inv.Services, inv.Warnings = map[string]Service{}, warnings
	for _, entry := range entries {
		server, warnings, err := entry.Resolve()
		inv.Warnings = append(inv.Warnings, warnings...)
		if err != nil {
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

// freeName makes an entry's name valid, and different from every other.
func freeName(written string, entries []discover.Entry, services map[string]Service) string {
	name := validName(written)
	for n := 2; ; n++ {
		_, taken := services[name]
		claimed := name != written && slices.ContainsFunc(entries, func(e discover.Entry) bool { return e.Name == name })
		if !taken && !claimed && name != BuiltinService {
			return name
		}
		name = fmt.Sprintf("%s_%d", validName(written), n)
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
