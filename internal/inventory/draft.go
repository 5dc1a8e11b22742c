package inventory

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/confedit"
	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// Starter is the text of a new inventory, with lines to put under services.
func Starter(services string) string {
	return `# The services that "toolfab serve" publishes. Add one with "toolfab add".
# "server" is a name from "toolfab discover", and "toolfab install" copies its settings here.
services:
` + services + `  # Give a server no folder that holds this file, or it can read .env and change the rules.
  # files: {command: npx, args: [-y, "@modelcontextprotocol/server-filesystem", /srv/docs]}
  # docs: {url: "https://docs.example/mcp", headers: {Authorization: "Bearer ${DOCS_TOKEN}"}}

gateway:
  # Editors cut or drop longer tool names.
  naming: short
  max_name: 46
`
}

// A Draft is an inventory and its .env while their services are being changed.
// Nothing is written until [Draft.Save].
type Draft struct {
	file, dotenv textfile.Original
	dir          string
	doc          *confedit.Document
	// dotenvData is the .env with what has been added, and values what that says.
	dotenvData []byte
	values     map[string]string
	// Stored names the variables that have been added to .env.
	Stored []string
}

// OpenDraft reads an inventory, or begins with [Starter] if there is none.
func OpenDraft(path string) (d *Draft, err error) {
	d = &Draft{}
	if d.dir, err = filepath.Abs(filepath.Dir(path)); err != nil {
		return nil, err
	}
	if d.file, err = textfile.ReadOriginal(path); err != nil {
		return nil, err
	}
	data := d.file.Data
	if data == nil {
		data = []byte(Starter(""))
	}
	if text, _ := textfile.Decode(data); startsAsJSON(text) && isServersFile(text) {
		return nil, fmt.Errorf("%s is an editor's file, with no services: change it by hand, or name an inventory with -i", path)
	}
	if d.doc, err = confedit.Parse(confedit.YAML, data); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if d.dotenv, err = textfile.ReadOriginal(dotenvOf(path)); err != nil {
		return nil, err
	}
	text, err := textfile.Decode(d.dotenv.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.dotenv.Path, err)
	}
	d.dotenvData = d.dotenv.Data
	d.values, err = textfile.ParseEnv(d.dotenv.Path, string(text))
	return d, err
}

func isServersFile(text []byte) bool {
	_, is := asJSONServers(text)
	return is
}

// IsNew reports whether the file does not exist yet.
func (d *Draft) IsNew() bool { return d.file.Data == nil }

// Dotenv is the path of the file that gets the secrets.
func (d *Draft) Dotenv() string { return d.dotenv.Path }

// Load reads the draft as [Load] would read its files.
func (d *Draft) Load() (*Inventory, error) {
	text, err := textfile.Decode(d.doc.Bytes())
	if err != nil {
		return nil, err
	}
	vars := newVariables(d.dotenv.Path)
	vars.file = func() (map[string]string, error) { return d.values, nil }
	return Default().parse(d.file.Path, text, vars, false)
}

// Add adds a service. Its text is the inventory's, in which ${VAR} is a variable.
func (d *Draft) Add(name string, server discover.Server) error {
	if d.doc.Get("services", name) != nil {
		return fmt.Errorf("%s has a service named %q already: choose another name, or run `toolfab remove %[2]s`", d.file.Path, name)
	}
	w := serverWriter{Draft: d, service: name, Export: discover.Export{Server: server}}
	return d.named(d.doc.Set([]string{"services", name}, w.keys().JSON()))
}

// Adopt puts the settings of an editor's entry in place of a service's server
// key. The service's other keys stay, and count before the entry's as they did.
func (d *Draft) Adopt(name string, entry discover.Export) error {
	w := serverWriter{Draft: d, service: name, Export: entry, literal: true}
	for _, m := range w.keys() {
		path := []string{"services", name, m.Name}
		inner, _ := rawjson.Parse(m.Value)
		if rawjson.IsNull(d.doc.Get(path...)) {
			if err := d.doc.Set(path, m.Value); err != nil {
				return d.named(err)
			}
			continue
		}
		for _, m := range inner {
			if err := d.doc.Set(append(path, m.Name), m.Value); err != nil {
				return d.named(err)
			}
		}
	}
	return d.named(d.doc.Delete([]string{"services", name, "server"}))
}

// Remove removes a service. It returns the variables of .env that only it used,
// which stay there, since that may be the only copy of a secret.
func (d *Draft) Remove(name string) (unused []string, err error) {
	written := d.doc.Get("services", name)
	if written == nil {
		var known []string
		services, _ := rawjson.Parse(d.doc.Get("services"))
		for _, m := range services {
			known = append(known, m.Name)
		}
		return nil, fmt.Errorf("%s has no service %q%s", d.file.Path, name, names.Hint(name, known))
	}
	if err := d.doc.Delete([]string{"services", name}); err != nil {
		return nil, d.named(err)
	}
	uses := func(value json.RawMessage, variable string) bool {
		return bytes.Contains(value, []byte("${"+variable+"}")) || bytes.Contains(value, []byte("${"+variable+":"))
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.values)), func(v string) bool { return !uses(written, v) || uses(d.doc.Get(), v) }), nil
}

// Mentions reports whether the gateway's settings have a service's name as a value.
func (d *Draft) Mentions(name string) bool {
	text := string(d.doc.Get("gateway"))
	quoted := string(rawjson.Quote(name))
	return strings.Count(text, quoted) > strings.Count(text, quoted+":")
}

func (d *Draft) named(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", d.file.Path, err)
	}
	return nil
}

// Save writes .env, for its owner alone, and then the inventory, which a
// running gateway may reload at once.
func (d *Draft) Save() error {
	if bytes.Equal(d.doc.Bytes(), d.file.Data) {
		return nil
	}
	if err := d.file.Writable(); err != nil {
		return err
	}
	if len(d.Stored) > 0 {
		if err := d.dotenv.Rewrite(d.dotenvData, 0o600); err != nil {
			return err
		}
	}
	return d.file.Rewrite(d.doc.Bytes(), os.ModePerm)
}

// store puts a value in .env under a name, or one like it that means nothing
// else there or in the environment, and returns the reference to it.
func (d *Draft) store(stem, value string) string {
	stem = strings.ReplaceAll(validName(stem), "-", "_")
	name := stem
	for n := 2; cmp.Or(d.values[name], value) != value || cmp.Or(os.Getenv(name), value) != value; n++ {
		name = fmt.Sprintf("%s_%d", stem, n)
	}
	if d.values[name] == "" {
		d.values[name], d.Stored = value, append(d.Stored, name)
		d.dotenvData = textfile.AppendEnv(d.dotenvData, name, value)
	}
	return "${" + name + "}"
}

// A serverWriter turns a server into the keys of a service, with its secrets in .env.
type serverWriter struct {
	*Draft
	discover.Export
	service string
	// literal means that a ${ in the server's text is no variable.
	literal bool
}

// keys leaves out the variables and headers that the service has already.
func (w serverWriter) keys() (keys rawjson.Object) {
	text := func(name, value string) { keys = keys.With(name, rawjson.Quote(value)) }
	table, tableName := w.Env, "env"
	if w.Transport == discover.Stdio {
		words := w.words(append([]string{w.program()}, w.Args...), "ARG")
		text("command", words[0])
		if len(words) > 1 {
			keys = keys.With("args", rawjson.Marshal(words[1:]))
		}
		if w.Cwd != "" && w.Cwd != w.dir {
			text("cwd", w.plain(w.Cwd))
		}
	} else {
		table, tableName = w.Headers, "headers"
		text("url", w.words([]string{w.URL}, "URL")[0])
		if w.Transport == discover.SSE {
			text("transport", "sse")
		}
	}
	var values rawjson.Object
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if w.doc.Get("services", w.service, tableName, name) == nil {
			values = values.With(name, rawjson.Quote(w.secret(name, table[name])))
		}
	}
	if values != nil {
		keys = keys.With(tableName, values.JSON())
	}
	if w.Timeout > 0 {
		text("timeout", w.Timeout.String())
	}
	return keys
}

// program is absolute if it is relative to a folder other than the inventory's.
func (w serverWriter) program() string {
	if w.Cwd == "" || w.Cwd == w.dir || !w.literal && strings.HasPrefix(w.Command, "${") {
		return w.Command
	}
	return anchorProgram(w.Cwd, w.Command)
}

func (w serverWriter) plain(text string) string {
	if w.literal {
		return strings.ReplaceAll(text, "${", "$${")
	}
	return text
}

// words moves to .env each that looks like a secret or holds one.
func (w serverWriter) words(words []string, label string) []string {
	looksSecret := discover.HaveSecrets(words...)
	written := make([]string, len(words))
	for i, word := range words {
		holds := slices.ContainsFunc(w.Secrets, func(value string) bool { return value != "" && strings.Contains(word, value) })
		flag, value, assigns := strings.Cut(word, "=")
		switch {
		case !holds && (!looksSecret[i] || filepath.IsAbs(word)):
			written[i] = w.plain(word)
		case assigns && strings.HasPrefix(flag, "-") && flag == validName(flag):
			written[i] = flag + "=" + w.secret(strings.TrimLeft(flag, "-"), value)
		case i > 0 && strings.HasPrefix(words[i-1], "--") && words[i-1] == validName(words[i-1]):
			written[i] = w.secret(strings.TrimLeft(words[i-1], "-"), word)
		default:
			written[i] = w.secret(label, word)
		}
	}
	return written
}

// secret moves a value to .env. One that came from a variable keeps that name,
// so that the environment still decides where it has a value.
func (w serverWriter) secret(label, value string) string {
	if value == "" || !w.literal && strings.Contains(value, "${") {
		return value
	}
	scheme := ""
	if token, ok := strings.CutPrefix(value, "Bearer "); ok && token != "" {
		scheme, value, label = "Bearer ", token, "TOKEN"
	}
	name := strings.ToUpper(label)
	if prefix := strings.ToUpper(w.service) + "_"; !strings.HasPrefix(name, prefix) {
		name = prefix + name
	}
	return scheme + w.store(cmp.Or(w.Variables[value], name), value)
}
