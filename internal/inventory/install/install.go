// Package install puts the gateway in an editor's list of servers, in place of
// the entries that the gateway serves, and takes that back.
package install

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/confedit"
	"github.com/toolfab/toolfab/internal/base/textfile"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/inventory/discover"
)

// An Editor is one of [discover.Sources], on one machine.
type Editor struct {
	Name string
	Env  discover.Env
	// Records is the folder that holds what [Editor.Undo] needs, secrets included.
	Records string
	// Reportf is told of each change once it is made, and Warnf of what was left.
	Reportf, Warnf func(format string, args ...any)
}

// An installation is one run of [Editor.Install].
type installation struct {
	Editor
	gateway discover.Server
	draft   *inventory.Draft
	// inv is the inventory as it was, or nil.
	inv *inventory.Inventory

	files []*file
	// copied maps each service that has changed in the draft to its entry's name.
	copied map[string]string
}

// A file is an editor's, with the changes that are planned.
type file struct {
	textfile.Original
	doc *confedit.Document
	// members are the paths of those that changed, and report says how.
	members [][]string
	report  []string
}

// Install adds the gateway's entry, and takes over the entries that the draft
// serves, unless that is nil. It writes nothing until every change is known to
// be sound, and reports whether there was any.
func (e Editor) Install(gateway discover.Server, draft *inventory.Draft) (changed bool, err error) {
	in := &installation{Editor: e, gateway: gateway, draft: draft, copied: map[string]string{}}
	tables, err := discover.Tables(e.Env, e.Name)
	if err == nil && draft != nil {
		in.inv, err = draft.Load()
	}
	if err == nil {
		err = in.plan(tables)
	}
	if err != nil {
		return false, fmt.Errorf("%w\nNothing was changed", err)
	}
	return len(in.files) > 0, in.write()
}

// plan gives the gateway to each table that loses an entry: some belong to
// different programs, and in one program only the strongest of a name counts.
func (in *installation) plan(tables []discover.Table) error {
	var losing, having, usual []discover.Table
	for _, t := range tables {
		switch took, err := in.takeOver(t); {
		case err != nil:
			return err
		case took:
			losing = append(losing, t)
		case gatewayIn(t) != nil:
			having = append(having, t)
		case t.Usual:
			usual = append(usual, t)
		}
	}
	targets := losing
	switch {
	case losing != nil:
	case having == nil:
		targets = usual
	case !in.isGateway(gatewayIn(having[0])):
		targets, having = having, nil
	}
	for _, t := range having {
		if !in.isGateway(gatewayIn(t)) {
			in.Warnf("%s has another entry named %s, and %s uses only one of them", t.Path, discover.GatewayName, in.Name)
		}
	}
	for _, t := range targets {
		if err := in.addGateway(t); err != nil {
			return err
		}
	}
	if len(in.copied) == 0 {
		return nil
	}
	_, err := in.draft.Load()
	return err
}

func gatewayIn(t discover.Table) *discover.Entry {
	if i := slices.IndexFunc(t.Entries, func(e discover.Entry) bool { return e.Name == discover.GatewayName }); i >= 0 {
		return &t.Entries[i]
	}
	return nil
}

// isGateway leaves room for what the user or the editor has added to the entry.
func (in *installation) isGateway(e *discover.Entry) bool {
	return e != nil && e.Written.Command == in.gateway.Command && slices.Equal(e.Written.Args, in.gateway.Args) && e.Written.URL == in.gateway.URL
}

func (in *installation) addGateway(t discover.Table) error {
	old := gatewayIn(t)
	if in.isGateway(old) {
		return nil
	}
	report := "Added " + discover.GatewayName + " to " + t.Path
	if old != nil {
		report = fmt.Sprintf("Replaced %s in %s, which was %s", discover.GatewayName, t.Path, old.MaskedSummary())
	}
	return in.edit(t, discover.GatewayName, report, func(doc *confedit.Document, member []string) error {
		return doc.Set(member, discover.Spell(in.Name, in.gateway))
	})
}

func (in *installation) edit(t discover.Table, name, report string, change func(*confedit.Document, []string) error) error {
	i := slices.IndexFunc(in.files, func(f *file) bool { return f.Path == t.Path })
	if i < 0 {
		f, err := open(t.Path)
		if err != nil {
			return err
		}
		i, in.files = len(in.files), append(in.files, f)
	}
	f, member := in.files[i], append(slices.Clone(t.Key), name)
	if err := change(f.doc, member); err != nil {
		return fmt.Errorf("%s: %w", f.Path, err)
	}
	f.members, f.report = append(f.members, member), append(f.report, report)
	return nil
}

func open(path string) (*file, error) {
	original, err := textfile.ReadOriginal(path)
	if err != nil {
		return nil, err
	}
	doc, err := confedit.Parse(confedit.FormatOf(path), original.Data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return &file{Original: original, doc: doc}, original.Writable()
}

// takeOver removes the entries of a table that the inventory serves.
func (in *installation) takeOver(t discover.Table) (took bool, err error) {
	for _, e := range t.Entries {
		services := in.serving(e)
		if e.Name != discover.GatewayName && e.RunsToolfab() {
			in.Warnf("%s in %s runs Toolfab too: remove it if its tools show twice", e.Name, t.Path)
		}
		if services == nil {
			continue
		}
		export, err := e.Export()
		if err == nil && sharesURL(t, e) {
			err = errors.New("another entry has its URL, and each may have a login of its own")
		}
		if err != nil {
			in.Warnf("%s stays in %s, so its tools may show twice: %v", e.Name, t.Path, err)
			continue
		}
		if err := in.adopt(services, e, export); err != nil {
			return false, err
		}
		report := fmt.Sprintf("Removed %s from %s: the gateway serves it as %s", e.Name, t.Path, strings.Join(services, ", "))
		if export.URL != "" && len(export.Headers) == 0 {
			report += ". If it needs sign-in, run toolfab login with its URL"
		}
		if err := in.edit(t, e.Name, report, (*confedit.Document).Delete); err != nil {
			return false, err
		}
		took = true
	}
	return took, nil
}

func sharesURL(t discover.Table, e discover.Entry) bool {
	return e.Written.URL != "" && len(e.Written.Headers) == 0 &&
		slices.ContainsFunc(t.Entries, func(other discover.Entry) bool { return other.Name != e.Name && other.Written.URL == e.Written.URL })
}

// serving names the services that refer to an entry, or are the same server.
func (in *installation) serving(e discover.Entry) (services []string) {
	if in.inv == nil || e.Name == discover.GatewayName {
		return nil
	}
	env := in.Env
	env.Dir, env.Ask = filepath.Dir(in.inv.Path), nil
	server, known := e.Known()
	for _, name := range slices.Sorted(maps.Keys(in.inv.Services)) {
		var serves bool
		if s := in.inv.Services[name]; s.Server != "" {
			named, err := discover.Find(env, s.Server)
			serves = err == nil && (named.Is(e) || named.Same(e))
		} else if own, _, err := s.Locate(env.Dir); err == nil && known && s.Command+s.URL != "" {
			serves = isCopy(own, server, env.Dir)
		}
		if serves {
			services = append(services, name)
		}
	}
	return services
}

// isCopy allows for the inventory's making a program's path absolute.
func isCopy(own, entry discover.Server, dir string) bool {
	if own.Command == filepath.Join(cmp.Or(entry.Cwd, dir), entry.Command) {
		entry.Command = own.Command
	}
	entry.OAuth.Off = false
	return own.Same(entry, dir)
}

// adopt copies an entry into those of its services that only refer to one.
func (in *installation) adopt(services []string, e discover.Entry, export discover.Export) error {
	for _, name := range services {
		if in.inv.Services[name].Server == "" || in.copied[name] != "" {
			continue
		}
		if err := in.draft.Adopt(name, export); err != nil {
			return err
		}
		in.copied[name] = e.QualifiedName()
	}
	return nil
}

// write goes in an order in which stopping anywhere loses nothing: the
// inventory, and then for each file its backup and the file itself.
func (in *installation) write() error {
	r, err := in.readRecord()
	if err != nil {
		return err
	}
	if len(in.copied) > 0 {
		if err := in.draft.Save(); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(in.copied)) {
			in.Reportf("Copied %s into %s as %s", in.copied[name], in.inv.Path, name)
		}
		if len(in.draft.Stored) > 0 {
			in.Reportf("Put %s in %s: keep that file out of version control", strings.Join(in.draft.Stored, ", "), in.draft.Dotenv())
		}
	}
	for _, f := range in.files {
		data := f.doc.Bytes()
		if bytes.Equal(data, f.Data) {
			continue
		}
		r.Steps = append(r.Steps, step{Path: f.Path, Before: f.Data, Created: f.Data == nil, After: digest(data), Members: f.members, Folder: firstMissing(f.Path)})
		if err := in.writeRecord(r); err != nil {
			return fmt.Errorf("cannot back up %s, so it was left alone: %w", f.Path, err)
		}
		if err := f.Rewrite(data, os.ModePerm); err != nil {
			r.Steps = r.Steps[:len(r.Steps)-1]
			return cmp.Or(in.writeRecord(r), err)
		}
		for _, line := range f.report {
			in.Reportf("%s", line)
		}
	}
	return nil
}
