package inventory

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/base/yamljson"
)

// Devices are network devices, listed in the files of Nornir's SimpleInventory.
type Devices struct {
	At Position `yaml:"-"`

	Hosts    string `yaml:"hosts" inv:"path,private,required,filled"`
	Groups   string `yaml:"groups" inv:"path,private"`
	Defaults string `yaml:"defaults" inv:"path,private"`
	// KnownHosts has the devices' host keys, and Templates is a folder of TextFSM templates.
	KnownHosts string `yaml:"known_hosts" inv:"path,filled"`
	Templates  string `yaml:"templates" inv:"path"`
	// Allow has the first words of further commands that cli may send.
	Allow []string `yaml:"allow" inv:"filled"`

	// PromptTimeout bounds connecting, and each wait for a prompt.
	PromptTimeout  time.Duration `yaml:"prompt_timeout" inv:"positive"`
	Idle           time.Duration `yaml:"idle" inv:"positive"`
	MaxConnections int           `yaml:"max_connections" inv:"positive"`

	// files are those of ${file:PATH} in the hosts, as last read. Copies share it.
	files *atomic.Pointer[[]string]
}

func (d *Devices) setDefaults() {
	d.files = new(atomic.Pointer[[]string])
	d.KnownHosts = resolvePath("", "~/.ssh/known_hosts")
	d.PromptTimeout, d.Idle, d.MaxConnections = 30*time.Second, 5*time.Minute, 256
}

// Stamp changes when a file that [Devices.Read] reads does.
func (d *Devices) Stamp() string {
	return textfile.Stamp(d.Hosts, d.Groups, d.Defaults, dotenvOf(d.At.File)) + stampLinked(d.secretFiles()...)
}

func (d *Devices) secretFiles() []string {
	if d.files == nil || d.files.Load() == nil {
		return nil
	}
	return *d.files.Load()
}

// A Device is a host, with what its groups and the defaults give it.
type Device struct {
	hosts.Host
	At  Position
	SSH SSH
}

// SSH says how to reach a device. It is comparable.
type SSH struct {
	Hostname, Platform, Username string
	Port                         int
	Password, EnableSecret       string
	KeyFile, Passphrase          string
	// Agent asks for the SSH agent even if there is a password or a key file.
	Agent bool
}

// Read reads the hosts, sorted by name. An error or a warning gives the file,
// the line and the cause, and never a credential.
func (d *Devices) Read() (devices []Device, warnings []string, err error) {
	r := hostReader{vars: newVariables(dotenvOf(d.At.File)), groups: map[string]hostEntry{}}
	groups, hostList := r.entries(d.Groups), r.entries(d.Hosts)
	for _, group := range groups {
		r.groups[group.name] = group
	}
	defaults := hostEntry{name: "defaults", at: Position{d.Defaults, 1}, node: r.parse(d.Defaults)}
	r.checkKeys(defaults)
	for _, host := range hostList {
		devices = append(devices, r.device(append(r.lineage(host, nil, nil), defaults)))
	}
	if d.files != nil {
		d.files.Store(&r.vars.files.paths)
	}
	if r.err == nil && len(devices) == 0 {
		r.fail(Position{d.Hosts, 1}, "it has no host: write one as in R1: {hostname: 192.0.2.1, platform: cisco_ios}")
	}
	if r.err != nil {
		return nil, nil, r.err
	}
	slices.SortFunc(devices, func(a, b Device) int { return strings.Compare(a.Name, b.Name) })
	return devices, r.warnings, nil
}

// keyFiles returns the hosts' SSH keys.
func (d *Devices) keyFiles() (files []string, err error) {
	devices, _, err := d.Read()
	for _, device := range devices {
		files = append(files, device.SSH.KeyFile)
	}
	return files, err
}

// A hostEntry is a host, a group or the defaults.
type hostEntry struct {
	name string
	at   Position
	node *yaml.Node // nil if it is empty
}

// A hostReader keeps its first fault, and reads on with empty values.
type hostReader struct {
	vars     *variables
	groups   map[string]hostEntry
	warnings []string
	err      error
}

func (r *hostReader) fail(at Position, format string, args ...any) {
	if r.err == nil {
		r.err = at.Errorf(format, args...)
	}
}

func (r *hostReader) parse(path string) *yaml.Node {
	const deepest = 200
	if path == "" || r.err != nil {
		return nil
	}
	text, err := textfile.Read(path, textfile.Limit)
	if err != nil {
		r.err = err
		return nil
	}
	root, err := yamljson.Parse(text, deepest)
	if syntax, ok := errors.AsType[*yamljson.Error](err); ok {
		r.fail(Position{path, syntax.Line}, "%s", syntax.Message)
		return nil
	}
	return r.mapping(root, path, "the file")
}

// mapping returns a node that has keys and values, or else nil.
func (r *hostReader) mapping(n *yaml.Node, file, what string) *yaml.Node {
	if n == nil || yamljson.IsNull(n) {
		return nil
	}
	if n.Kind != yaml.MappingNode {
		r.fail(Position{file, n.Line}, "%s: expected keys and values, as in {key: value}, but found %s", what, describe(n))
		return nil
	}
	return n
}

func (r *hostReader) entries(path string) (entries []hostEntry) {
	root := r.parse(path)
	if root == nil {
		return nil
	}
	for key, value := range yamljson.Entries(root) {
		e := hostEntry{key.Value, Position{path, key.Line}, r.mapping(value, path, key.Value)}
		if strings.TrimSpace(e.name) == "" {
			r.fail(e.at, "a name is empty")
		}
		r.checkKeys(e)
		entries = append(entries, e)
	}
	return entries
}

// checkKeys only warns, since Nornir ignores a key that it does not know.
func (r *hostReader) checkKeys(e hostEntry) {
	known := []string{"hostname", "port", "username", "password", "platform", "groups", "data", "connection_options"}
	if e.node == nil {
		return
	}
	for key := range yamljson.Entries(e.node) {
		if hint := names.Hint(key.Value, known); hint != "" && !slices.Contains(known, key.Value) {
			r.warnings = append(r.warnings, fmt.Sprintf("%v: %s: the key %q is ignored%s", Position{e.at.File, key.Line}, e.name, key.Value, hint))
		}
	}
}

// find returns the value at a dotted path of an entry, or nil.
func (r *hostReader) find(e hostEntry, path string) *yaml.Node {
	n, where := e.node, e.name
	for step := range strings.SplitSeq(path, ".") {
		parent := r.mapping(n, e.at.File, where)
		if n = nil; parent == nil {
			return nil
		}
		for key, value := range yamljson.Entries(parent) {
			if key.Value == step && (!yamljson.IsNull(value) || yamljson.HasOwnTag(value)) {
				n, where = value, where+"."+step
			}
		}
	}
	return n
}

// lineage adds an entry and then its groups, depth first, which is Nornir's order of precedence.
func (r *hostReader) lineage(e hostEntry, found []hostEntry, within []string) []hostEntry {
	found = append(found, e)
	list := r.find(e, "groups")
	if list == nil {
		return found
	}
	items := list.Content
	if list.Kind != yaml.SequenceNode {
		items = []*yaml.Node{list}
	}
	for _, item := range items {
		name, at := r.scalar(e, "groups", item), Position{e.at.File, item.Line}
		switch group, exists := r.groups[name]; {
		case !exists:
			known := slices.Sorted(maps.Keys(r.groups))
			r.fail(at, "%s: the group %q is not in the groups file (the key devices.groups)%s", e.name, item.Value, names.Hint(name, known))
		case slices.Contains(within, name):
			r.fail(at, "%s: the group %q is a member of itself", e.name, name)
		case !slices.Contains(found, group):
			found = r.lineage(group, found, append(within, name))
		}
	}
	return found
}

func (r *hostReader) scalar(e hostEntry, path string, n *yaml.Node) string {
	at := Position{e.at.File, n.Line}
	if n.Kind != yaml.ScalarNode {
		r.fail(at, "%s.%s: expected a single value but found %s: put quotes around text that starts with { or [", e.name, path, describe(n))
	} else if yamljson.HasOwnTag(n) {
		r.fail(at, "%s.%s: YAML drops a word that starts with !: put the value in 'single quotes'", e.name, path)
	}
	text, err := r.vars.expand(n.Value, 0)
	if err != nil {
		r.fail(at, "%s.%s: %v", e.name, path, err)
	}
	return text
}

// inherit returns the first of the paths that a lineage has, from the nearest
// entry that has it. So a variable is needed only if a host uses it.
func (r *hostReader) inherit(lineage []hostEntry, paths ...string) (string, Position) {
	for _, path := range paths {
		for _, e := range lineage {
			if n := r.find(e, path); n != nil {
				return r.scalar(e, path, n), Position{e.at.File, n.Line}
			}
		}
	}
	return "", Position{}
}

func (r *hostReader) device(lineage []hostEntry) Device {
	const scrapli, netmiko = "connection_options.scrapli.", "connection_options.netmiko."
	text := func(paths ...string) string {
		value, _ := r.inherit(lineage, paths...)
		return value
	}
	option := func(key string) string { return text(scrapli+key, netmiko+key, key) }
	d := Device{Host: hosts.Host{Name: lineage[0].name, Hostname: text("hostname"), Platform: text("platform")}, At: lineage[0].at}
	for _, group := range lineage[1 : len(lineage)-1] {
		d.Groups = append(d.Groups, group.name)
	}
	d.SSH = SSH{
		Hostname: option("hostname"), Port: 22, Platform: option("platform"), Username: option("username"), Password: option("password"),
		EnableSecret: text(scrapli+"extras.auth_secondary", netmiko+"extras.secret", "connection_options.napalm.extras.optional_args.secret"),
		Passphrase:   text(scrapli+"extras.auth_private_key_passphrase", netmiko+"extras.passphrase"),
		Agent:        slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(text(netmiko+"extras.allow_agent"))),
	}
	if d.Hostname == "" {
		d.Hostname = d.Name
	}
	if d.SSH.Hostname == "" {
		d.SSH.Hostname = d.Name
	}
	if file, at := r.inherit(lineage, scrapli+"extras.auth_private_key", netmiko+"extras.key_file"); file != "" {
		d.SSH.KeyFile = resolvePath(filepath.Dir(at.File), file)
	}
	if port, at := r.inherit(lineage, scrapli+"port", netmiko+"port", "port"); port != "" {
		n, err := strconv.ParseUint(port, 10, 16)
		if d.SSH.Port = int(n); err != nil || n == 0 {
			r.fail(at, "%s: the port must be a number from 1 to 65535", d.Name)
		}
	}
	d.Address = net.JoinHostPort(d.SSH.Hostname, strconv.Itoa(d.SSH.Port))
	if _, err := netip.ParseAddr(d.SSH.Hostname); err != nil && strings.ContainsAny(d.SSH.Hostname, "/:@ ") {
		r.warnings = append(r.warnings, fmt.Sprintf("%v: %s: the hostname cannot be dialled: give only a name or an IP address, with no user, port or prefix length", d.At, d.Name))
	}
	return d
}
