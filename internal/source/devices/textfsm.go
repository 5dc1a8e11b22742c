package devices

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/sirikothe/gotextfsm"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
)

// A templateFolder is laid out as ntc-templates is. It lasts for one call, so an edit needs no reload.
type templateFolder struct {
	dir string
	// index is nil if the folder has none. A template is then named for its platform and command.
	index []indexRow

	mu    sync.Mutex
	found map[[2]string]func() (parser, error)
}

type indexRow struct {
	line                         int
	templates, platform, command string
}

func openTemplates(dir string) (*templateFolder, error) {
	if dir == "" {
		return nil, errors.New("the service has no templates: set devices.templates to a folder of TextFSM templates")
	}
	f := &templateFolder{dir: dir, found: map[[2]string]func() (parser, error){}}
	path := filepath.Join(dir, "index")
	text, err := textfile.Read(path, textfile.Limit)
	if errors.Is(err, fs.ErrNotExist) {
		return f, nil
	} else if err != nil {
		return nil, err
	}
	var header []string
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		cells := strings.Split(line, ",")
		if header == nil {
			header = strings.Split(strings.ReplaceAll(line, " ", ""), ",")
			continue
		}
		row := map[string]string{}
		for column, name := range header[:min(len(header), len(cells))] {
			row[name] = strings.TrimSpace(cells[column])
		}
		if len(cells) != len(header) || row["Template"] == "" || row["Command"] == "" {
			return nil, fmt.Errorf("%s:%d: expected a row under the header Template, Hostname, Platform, Command", path, i+1)
		}
		f.index = append(f.index, indexRow{i + 1, row["Template"], row["Platform"], row["Command"]})
	}
	return f, nil
}

// find returns the parser for a command. It is safe for concurrent use.
func (f *templateFolder) find(platform, command string) (parser, error) {
	key := [2]string{platform, command}
	f.mu.Lock()
	if f.found[key] == nil {
		f.found[key] = sync.OnceValues(func() (parser, error) { return f.load(platform, command) })
	}
	load := f.found[key]
	f.mu.Unlock()
	return load()
}

func (f *templateFolder) load(platform, command string) (parser, error) {
	names, err := f.namesFor(platform, strings.Join(strings.Fields(command), " "))
	if err != nil {
		return nil, err
	}
	var p parser
	for _, name := range names {
		t, err := readTemplate(filepath.Join(f.dir, name))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("no template for %q on %s: add %s to %s, or use cli", command, platform, name, f.dir)
		} else if err != nil {
			return nil, err
		}
		p = append(p, t)
	}
	return p, nil
}

func (f *templateFolder) namesFor(platform, command string) ([]string, error) {
	if f.index == nil {
		return []string{platform + "_" + regexp.MustCompile(`[^\w-]+`).ReplaceAllString(command, "_") + ".textfsm"}, nil
	}
	completion := regexp.MustCompile(`\[\[.+?\]\]`)
	for _, row := range f.index {
		if ok, _ := regexp.MatchString("^(?:"+row.platform+")", platform); !ok {
			continue
		}
		pattern := completion.ReplaceAllStringFunc(row.command, func(rest string) string { return optional(rest[2 : len(rest)-2]) })
		ok, err := regexp.MatchString("^(?:"+pattern+")", command)
		if ok {
			return strings.Split(row.templates, ":"), nil
		}
		if err != nil && mayMatch(pattern, command) {
			return nil, fmt.Errorf("%s:%d: %w", filepath.Join(f.dir, "index"), row.line, unsupported(pattern, err))
		}
	}
	return nil, fmt.Errorf("no template for %q on %s: add one to %s, or use cli", command, platform, filepath.Join(f.dir, "index"))
}

const lookaround = `\(\?<?[=!]`

// mayMatch is false only if a command differs from a pattern before the lookaround in it.
func mayMatch(pattern, command string) bool {
	ok, err := regexp.MatchString("^(?:"+regexp.MustCompile(lookaround).Split(pattern, 2)[0]+")", command)
	return ok || err != nil
}

func unsupported(source string, err error) error {
	if regexp.MustCompile(lookaround).MatchString(source) {
		return errors.New("it needs lookaround, which RE2 does not have: rewrite the pattern without it, or use cli")
	}
	return err
}

// A template is compiled once, and holds no state between outputs.
type template struct {
	path string
	fsm  gotextfsm.TextFSM
}

func readTemplate(path string) (t template, err error) {
	defer contain(path, &err)
	text, err := textfile.Read(path, 1<<20)
	if err != nil {
		return t, err
	}
	t.path = path
	if err = t.fsm.ParseString(string(text)); err == nil {
		return t, nil
	}
	for i, line := range strings.Split(string(text), "\n") {
		if cause := unsupported(line, nil); cause != nil && !strings.HasPrefix(strings.TrimSpace(line), "#") {
			return t, fmt.Errorf("%s:%d: %w", path, i+1, cause)
		}
	}
	return t, fmt.Errorf("%s: %w", path, err)
}

// contain turns gotextfsm's panic at a malformed template into an error.
func contain(path string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%s: the template is malformed: %v", path, cause)
	}
}

// records parses an output. Their keys are in lower case, as Netmiko gives them.
func (t template) records(output string) (records []rawjson.Object, err error) {
	defer contain(t.path, &err)
	t.fsm.Values = maps.Clone(t.fsm.Values)
	var parsed gotextfsm.ParserOutput
	if err := parsed.ParseTextString(output, t.fsm, true); err != nil {
		return nil, fmt.Errorf("the output does not fit %s: %w", t.path, err)
	}
	for _, row := range parsed.Dict {
		var record rawjson.Object
		for _, name := range slices.Sorted(maps.Keys(row)) {
			record = record.With(strings.ToLower(name), rawjson.Marshal(row[name]))
		}
		records = append(records, record)
	}
	return records, nil
}

// A parser is the templates of one command. The later ones add columns to the records of the first.
type parser []template

func (p parser) parse(output string) (json.RawMessage, error) {
	records, err := p[0].records(output)
	if err != nil {
		return nil, err
	}
	for _, t := range p[1:] {
		more, err := t.records(output)
		if err != nil {
			return nil, err
		}
		for i := range records {
			for _, column := range p.partner(records, i, more) {
				if records[i].Get(column.Name) == nil {
					records[i] = records[i].With(column.Name, column.Value)
				}
			}
		}
	}
	return rawjson.Marshal(append([]rawjson.Object{}, records...)), nil
}

// partner finds the record with the same Key values or, if there are none, in the same place.
func (p parser) partner(records []rawjson.Object, i int, others []rawjson.Object) rawjson.Object {
	var keys []string
	for name, value := range p[0].fsm.Values {
		if slices.Contains(value.Options, "Key") {
			keys = append(keys, strings.ToLower(name))
		}
	}
	for j, other := range others {
		differs := func(key string) bool { return string(other.Get(key)) != string(records[i].Get(key)) }
		if keys == nil && i == j || keys != nil && !slices.ContainsFunc(keys, differs) {
			return other
		}
	}
	return nil
}
