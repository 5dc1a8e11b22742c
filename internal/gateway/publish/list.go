package publish

import (
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A layout cuts a list into pages that every client's read limit allows. It holds
// no definitions: a page is put together from those that all views share.
type layout struct {
	pages []page
	sum   uint64
	// stateless is whether that era sees other definitions here.
	stateless bool
}

// A page's cursor is the name of its first entry, so any gateway can follow it.
type page struct {
	cursor         string
	from, to, size int
}

const pageSize = 3 << 20

func newLayout(entries []*Entry, stateless bool) *layout {
	const prime = 1099511628211 // FNV's
	l, last := &layout{stateless: stateless}, page{}
	for i, e := range entries {
		if last.size > pageSize {
			l.pages, last = append(l.pages, last), page{cursor: e.Name, from: i}
		}
		form := e.form(stateless)
		last.to, last.size, l.sum = i+1, last.size+form.size+len(","), (l.sum^form.sum)*prime
	}
	l.pages = append(l.pages, last)
	return l
}

// Page returns one page of a list result. The first has the cursor "".
func (v *View) Page(kind Kind, stateless bool, cursor string) (rawjson.Object, error) {
	l := v.layouts[kind]()
	if stateless && kind == Tools {
		l = v.statelessTools()
	}
	i := slices.IndexFunc(l.pages, func(p page) bool { return p.cursor == cursor })
	if i < 0 {
		return nil, service.Errorf(service.CodeInvalidParams, "the cursor is unknown or the list has changed: list again from the start")
	}
	p := &l.pages[i]
	entries := remember(&v.index.stores.pages, v, p, func() (json.RawMessage, int) {
		encoded := append(make([]byte, 0, p.size+len("[]")), '[')
		for n, e := range v.listed(kind)[p.from:p.to] {
			if n > 0 {
				encoded = append(encoded, ',')
			}
			encoded = e.Def(l.stateless).Append(encoded)
		}
		return append(encoded, ']'), cap(encoded)
	})
	result := rawjson.Object{{Name: kind.Field(), Value: entries}}
	if i+1 < len(l.pages) {
		result = result.With("nextCursor", rawjson.Quote(l.pages[i+1].cursor))
	}
	return result, nil
}

// Matching is a list result of all in view, listed or not, that has a name
// which matches a glob: its published name, its own, or the unshortened one.
func (v *View) Matching(kind Kind, stateless bool, globs []string) rawjson.Object {
	var defs []json.RawMessage
	for _, e := range v.Entries(kind) {
		if slices.ContainsFunc(append(e.otherNames(), e.Name), func(name string) bool { return names.MatchAny(globs, name) }) {
			defs = append(defs, e.Def(stateless).JSON())
		}
	}
	return rawjson.Object{{Name: kind.Field(), Value: rawjson.Array(defs...)}}
}

// Fingerprint differs between views whose lists of a kind differ.
func (v *View) Fingerprint(kind Kind) uint64 { return v.layouts[kind]().sum }
