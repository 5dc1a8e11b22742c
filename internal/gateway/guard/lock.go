package guard

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// version is the format of the file.
const version = 1

// A Lock is the accepted definition of each tool. A nil Lock accepts all.
type Lock struct {
	Version  int                    `json:"version"`
	Services map[string]LockedTools `json:"services"`
	// Details are by service and tool. They let rules be tried with no service
	// running, and a change to them withholds nothing.
	Details map[string]map[string]toolDetails `json:"details,omitempty"`
	// Hosts are those of each devices service, for the same purpose.
	Hosts map[string][]hosts.Host `json:"hosts,omitempty"`
}

// toolDetails are what rules see of a tool, besides its definition.
type toolDetails struct {
	Original   string              `json:"original,omitempty"`
	Tags       []string            `json:"tags,omitempty"`
	Guardrails []service.Guardrail `json:"guardrails,omitempty"`
}

func detailsOf(catalog *service.Catalog) map[string]toolDetails {
	details := map[string]toolDetails{}
	for _, t := range catalog.Tools {
		if !t.Private && (t.Original != "" || len(t.Tags)+len(t.Guardrails) > 0) {
			details[t.Name] = toolDetails{t.Original, t.Tags, t.Guardrails}
		}
	}
	return details
}

// StaleDetails lists the locked services whose tools now have other tags,
// original names or guardrails of their own, or that have other hosts.
func (l *Lock) StaleDetails(services service.Directory) (stale []string) {
	for name, catalog := range ready(services) {
		if l == nil || l.Services[name] == nil {
			continue
		}
		now := detailsOf(catalog)
		if len(now)+len(l.Details[name]) > 0 && !bytes.Equal(rawjson.Marshal(now), rawjson.Marshal(l.Details[name])) ||
			len(catalog.Hosts)+len(l.Hosts[name]) > 0 && !bytes.Equal(rawjson.Marshal(catalog.Hosts), rawjson.Marshal(l.Hosts[name])) {
			stale = append(stale, name)
		}
	}
	return stale
}

// Drop removes a service.
func (l *Lock) Drop(svc string) {
	delete(l.Services, svc)
	delete(l.Details, svc)
	delete(l.Hosts, svc)
}

// LockedTools are one service's definitions by name, in canonical form.
type LockedTools map[string]json.RawMessage

// LockName is the lock's file, and the rule of a verdict that it decides.
const LockName = inventory.LockFile

// LockPath is where an inventory's lock is kept, or "" if it has no file.
func LockPath(inv *inventory.Inventory) string {
	if inv.Path == "" {
		return ""
	}
	return filepath.Join(filepath.Dir(inv.Path), LockName)
}

// ReadLock returns nil if there is no such file.
func ReadLock(path string) (*Lock, error) {
	text, err := textfile.Read(path, textfile.Limit)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	var l Lock
	switch err := json.Unmarshal(text, &l); {
	case l.Version > version:
		return nil, fmt.Errorf("%s has version %d, and this release reads version %d: upgrade toolfab", path, l.Version, version)
	case err != nil || l.Version < 1:
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			path = fmt.Sprintf("%s:%d", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")))
		}
		return nil, fmt.Errorf("%s: not a lock file (%w): restore it, or delete it and run toolfab lock", path, cmp.Or(err, errors.New("it has no version")))
	}
	for _, tools := range l.Services {
		for name, def := range tools {
			tools[name] = service.Canonical(def)
		}
	}
	return &l, nil
}

// Accepts reports whether a tool is exempt, or is as it was locked. It may have
// lost enum values, as it does when one of its sites leaves.
func (l *Lock) Accepts(svc string, t *service.Tool) bool {
	if l == nil || svc == inventory.BuiltinService || t.Private || bytes.Equal(l.Services[svc][t.Name], service.Canonical(t.Def.JSON())) {
		return true
	}
	locked, err := rawjson.Parse(l.Services[svc][t.Name])
	return err == nil && schema.Covers(locked, t.Def)
}

// Updated returns the lock with the present tools of each service that is
// ready. It keeps the entries of services that are away.
func (l *Lock) Updated(services service.Directory) *Lock {
	next := &Lock{Version: version, Services: map[string]LockedTools{}, Details: map[string]map[string]toolDetails{}, Hosts: map[string][]hosts.Host{}}
	if l != nil {
		maps.Copy(next.Hosts, l.Hosts)
		maps.Copy(next.Services, l.Services)
		maps.Copy(next.Details, l.Details)
	}
	for name, catalog := range ready(services) {
		next.Drop(name)
		if details := detailsOf(catalog); len(details) > 0 {
			next.Details[name] = details
		}
		if len(catalog.Hosts) > 0 {
			next.Hosts[name] = catalog.Hosts
		}
		next.Services[name] = LockedTools{}
		for _, t := range catalog.Tools {
			if !t.Private {
				next.Services[name][t.Name] = service.Canonical(t.Def.JSON())
			}
		}
	}
	return next
}

// Write replaces the file in one step. The gateway may run as another user.
func (l *Lock) Write(path string) error { return textfile.Share(path, readable(rawjson.Marshal(l))) }

// readable indents JSON, and escapes what a reader could not see in it.
func readable(value json.RawMessage) []byte {
	if len(value) == 0 {
		return nil
	}
	var indented bytes.Buffer
	_ = json.Indent(&indented, value, "", "  ") // it is valid
	var out strings.Builder
	for _, r := range indented.String() {
		if r == '\n' || unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return []byte(out.String() + "\n")
}

// A Change is how a tool differs from the lock.
type Change struct {
	Service string     `json:"service"`
	Tool    string     `json:"tool"`
	Kind    ChangeKind `json:"kind"`
	// Diff is a unified diff from the locked definition to the present one.
	Diff string `json:"diff"`
}

// A ChangeKind is a kind of change. New and changed tools are withheld.
type ChangeKind string

// The kinds of change.
const (
	ToolAdded   ChangeKind = "new"
	ToolChanged ChangeKind = "changed"
	ToolRemoved ChangeKind = "removed"
)

// Drift compares the services that are ready with the lock.
func (l *Lock) Drift(services service.Directory) []Change {
	var changes []Change
	for name, catalog := range ready(services) {
		changes = append(changes, l.DriftOf(name, catalog)...)
	}
	return changes
}

// DriftOf compares one catalog with the lock.
func (l *Lock) DriftOf(svc string, catalog *service.Catalog) []Change {
	if l == nil || svc == inventory.BuiltinService || !catalog.Listed() {
		return nil
	}
	var changes []Change
	locked := l.Services[svc]
	add := func(tool string, kind ChangeKind, now json.RawMessage) {
		changes = append(changes, Change{svc, tool, kind, string(diff.Diff("locked", readable(locked[tool]), "now", readable(now)))})
	}
	for _, t := range catalog.Tools {
		switch {
		case l.Accepts(svc, t):
		case locked[t.Name] == nil:
			add(t.Name, ToolAdded, service.Canonical(t.Def.JSON()))
		default:
			add(t.Name, ToolChanged, service.Canonical(t.Def.JSON()))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(locked)) {
		if catalog.Tool(name) == nil {
			add(name, ToolRemoved, nil)
		}
	}
	return changes
}

// Catalog is a service as it was locked, or nil if it was not.
func (l *Lock) Catalog(svc string) *service.Catalog {
	if l == nil || l.Services[svc] == nil {
		return nil
	}
	catalog := &service.Catalog{State: service.Ready, Hosts: l.Hosts[svc]}
	if catalog.Hosts != nil {
		catalog.Kind = service.Devices
	}
	for _, name := range slices.Sorted(maps.Keys(l.Services[svc])) {
		if t, err := service.ParseTool(l.Services[svc][name]); err == nil {
			details := l.Details[svc][name]
			t.Original, t.Tags, t.Guardrails = details.Original, details.Tags, details.Guardrails
			catalog.Tools = append(catalog.Tools, t)
		}
	}
	return catalog
}

func ready(services service.Directory) iter.Seq2[string, *service.Catalog] {
	return func(yield func(string, *service.Catalog) bool) {
		for _, name := range services.Names() {
			s := services.Get(name)
			if s == nil || name == inventory.BuiltinService {
				continue
			}
			if catalog := s.Catalog(); catalog.Listed() && !yield(name, catalog) {
				return
			}
		}
	}
}
