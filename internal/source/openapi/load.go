// Package openapi makes a service of an OpenAPI 3 or Swagger 2.0 document, with
// one tool for each operation.
package openapi

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// Start returns at once, and loads the document in the background.
func Start(config webapi.Config) *webapi.Service { return webapi.Start(service.OpenAPI, config, load) }

// An operation is a method of a path, as the document has it.
type operation struct {
	*node
	item             *node // the path item
	method, path, id string
	name, original   string // of its tool, with and without the inventory's names
	fullName         string // what original was cut from, or ""
}

func (op operation) route() string { return op.method + " " + op.path }

// label names the operation in a warning.
func (op operation) label() string {
	if op.id == "" {
		return op.route()
	}
	return op.id + " (" + op.route() + ")"
}

// A loader turns the operations of one document into tools.
type loader struct {
	*document
	inputs, outputs *converter
	security        *security
	// omitted holds the entries of the key omit that have matched an argument.
	omitted map[string]bool
	// tools counts those made, and secretArgs those that require each argument that is named like a credential.
	tools      int
	secretArgs map[string]int
}

func load(ctx context.Context, set *webapi.Toolset) error {
	doc, err := openDocument(ctx, set)
	if err != nil {
		return err
	}
	defer doc.close()
	l := &loader{document: doc, inputs: newConverter(doc, false), outputs: newConverter(doc, true), omitted: map[string]bool{}, secretArgs: map[string]int{}}
	if l.security, err = newSecurity(doc); err != nil {
		return err
	}
	set.Instructions = doc.instructions()
	for _, op := range doc.operations() {
		facts := inventory.Filter{Names: []string{op.name, op.original, cmp.Or(op.id, op.name)}, Tags: op.get("tags").texts(), Paths: []string{op.path}, Methods: []string{op.method}}
		if !set.Spec.Wants(facts) {
			continue
		}
		t, err := l.tool(op)
		if doc.fatal = cmp.Or(doc.fatal, context.Cause(ctx)); doc.fatal != nil {
			break
		} else if err != nil {
			set.LeaveOut(op.label(), err)
		} else if err := set.Add(t, op.original); err != nil {
			return err
		}
	}
	for _, name := range set.Spec.Omit {
		if doc.fatal == nil && !l.omitted[name] {
			set.Log.Warn("omit has an entry for no parameter or body property that can be left out", "name", name)
		}
	}
	l.suggestOmit()
	return doc.fatal
}

// suggestOmit warns of an argument that seems to repeat the credential in auth. It
// is not dropped unasked, as it may be another one that the API needs too.
func (l *loader) suggestOmit() {
	for _, name := range slices.Sorted(maps.Keys(l.secretArgs)) {
		if n := l.secretArgs[name]; l.set.SignIn().Given() && n > 1 && 2*n > l.tools {
			l.set.Log.Warn("most tools ask their caller for a credential: if auth makes it needless, set omit: ["+name+"]", "tools", n)
		}
	}
}

// operations lists and names all operations, so that a filter changes no name.
func (d *document) operations() (all []operation) {
	var names []string
	taken := map[string]bool{}
	for _, entry := range d.root.get("paths").all() {
		if strings.HasPrefix(entry.name, "x-") {
			continue
		}
		for _, op := range d.operationsOf(entry) {
			name := op.ownName()
			if taken[name] {
				name += "_" + op.routeName()
			}
			all, names, taken[name] = append(all, op), append(names, name), true
		}
	}
	rule := modelapi.NameRule{Extra: "-"}
	for i, name := range rule.Assign(names, nil) {
		if full := rule.Sanitize(names[i]); len(full) > len(name) {
			all[i].fullName = strings.Clone(full)
		}
		all[i].name, all[i].original = d.set.Rename(name, all[i].route(), cmp.Or(all[i].id, name)), name
	}
	return all
}

// operationsOf lists the operations of one entry of paths.
func (d *document) operationsOf(entry *node) (all []operation) {
	item, err := d.extend(entry)
	if err == nil && !item.isObject() {
		err = errors.New("it must map methods to operations")
	}
	if err != nil {
		d.set.LeaveOut(entry.name, err)
		return nil
	}
	add := func(method string, written *node) {
		n, err := d.extend(written)
		if op := (operation{node: n, item: item, method: method, path: entry.name, id: strings.TrimSpace(n.get("operationId").text())}); err != nil {
			d.set.LeaveOut(op.label(), err)
		} else {
			all = append(all, op)
		}
	}
	for _, n := range item.all() {
		if slices.Contains([]string{"get", "head", "options", "query", "post", "put", "patch", "delete", "trace"}, n.name) {
			add(strings.ToUpper(n.name), n)
		}
	}
	for _, n := range item.get("additionalOperations").all() {
		add(n.name, n)
	}
	return all
}

// ownName is the operationId, unless it has no letter that a name may hold.
func (op operation) ownName() string {
	if strings.ContainsFunc(op.id, func(r rune) bool { return r < utf8.RuneSelf && unicode.IsLetter(r) }) {
		return op.id
	}
	return op.routeName()
}

func (op operation) routeName() string {
	words := strings.FieldsFunc(op.path, func(r rune) bool { return strings.ContainsRune("/{}", r) })
	return strings.Join(append([]string{strings.ToLower(op.method)}, words...), "_")
}

// instructions are the API's title and the first paragraph about it.
func (d *document) instructions() string {
	const longest = 1000
	about, _, _ := strings.Cut(strings.TrimSpace(d.root.get("info").get("description").text()), "\n\n")
	if len(about) > longest {
		about = ""
	}
	return paragraphs(d.root.get("info").get("title").text(), about)
}

// paragraphs joins the texts that are neither empty nor repeats.
func paragraphs(texts ...string) string {
	for i := range texts {
		texts[i] = strings.TrimSpace(texts[i])
	}
	return strings.Join(slices.Compact(slices.DeleteFunc(texts, func(text string) bool { return text == "" })), "\n\n")
}
