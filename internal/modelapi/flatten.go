package modelapi

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Unions within allOf multiply, so their number and the bytes merged are bounded.
const (
	maxForms    = 128
	mergeBudget = 32 << 20
)

// A flattener rewrites a schema as alternatives that are flat: they have no
// $ref, allOf, anyOf or oneOf at their top.
type flattener struct {
	defs   map[string]rawjson.Object
	byName map[string][]rawjson.Object
	budget int
}

func (s *Schema) flattener() *flattener {
	return &flattener{s.defs, map[string][]rawjson.Object{}, mergeBudget}
}

func (f *flattener) alternatives(s rawjson.Object) []rawjson.Object {
	forms := []rawjson.Object{s.Without("$ref", "allOf", "anyOf", "oneOf")}
	if name := refName(s); name != "" {
		if _, known := f.byName[name]; !known {
			f.byName[name] = []rawjson.Object{nil} // a cycle adds nothing
			f.byName[name] = f.alternatives(f.defs[name])
		}
		forms = f.cross(forms, f.byName[name])
	}
	for _, part := range list(s.Get("allOf")) {
		forms = f.cross(forms, f.alternatives(parse(part)))
	}
	for _, union := range []string{"anyOf", "oneOf"} {
		var branches []rawjson.Object
		for _, branch := range list(s.Get(union)) {
			branches = append(branches, f.alternatives(parse(branch))...)
		}
		if branches != nil {
			forms = f.cross(forms, branches)
		}
	}
	return forms
}

// cross returns what satisfies one of left and one of right.
func (f *flattener) cross(left, right []rawjson.Object) (forms []rawjson.Object) {
	if len(left)*len(right) > maxForms {
		right = []rawjson.Object{unite(right)}
	}
	for _, a := range left {
		for _, b := range right {
			if f.budget -= a.Size() + b.Size() + 64; f.budget < 0 {
				return left
			}
			if both, possible := intersect(a, b); possible {
				forms = append(forms, both)
			}
		}
	}
	if forms == nil {
		return left
	}
	return forms
}

// intersect merges two flat schemas. Where both have a keyword that cannot be
// merged the first one's stays, which can only make the result accept more.
func intersect(a, b rawjson.Object) (both rawjson.Object, possible bool) {
	both = slices.Clone(a)
	for _, k := range b {
		if a.Get(k.Name) == nil {
			both = append(both, k)
		}
	}
	if ours, theirs := types(a), types(b); ours != nil && theirs != nil {
		shared := sharedTypes(ours, theirs)
		if shared == nil {
			return nil, false
		}
		both = withTypes(both, shared)
	}
	if a.Get("properties") != nil && b.Get("properties") != nil {
		both = both.With("properties", combine("allOf", a, b).JSON())
	}
	inA := set(required(a))
	return withRequired(both, append(required(a), slices.DeleteFunc(required(b), func(name string) bool { return inA[name] })...)), true
}

func sharedTypes(ours, theirs []string) (shared []string) {
	for _, name := range []string{"string", "number", "integer", "boolean", "array", "object", "null"} {
		has := func(names []string) bool {
			return slices.Contains(names, name) || (name == "integer" && slices.Contains(names, "number") && !slices.Contains(shared, "number"))
		}
		if has(ours) && has(theirs) {
			shared = append(shared, name)
		}
	}
	return shared
}

// unite makes one flat schema of several. It has every property, and requires
// what all of them do.
func unite(forms []rawjson.Object) rawjson.Object {
	if len(forms) == 0 {
		return nil
	}
	united, needed := forms[0], required(forms[0])
	for _, form := range forms[1:] {
		united = slices.DeleteFunc(slices.Clone(united), func(k rawjson.Member) bool { return !bytes.Equal(k.Value, form.Get(k.Name)) })
		inForm := set(required(form))
		needed = slices.DeleteFunc(needed, func(name string) bool { return !inForm[name] })
	}
	if properties := combine("anyOf", forms...); properties != nil {
		united = united.With("properties", properties.JSON())
	}
	return withRequired(united, needed)
}

// combine joins the properties of schemas, under a keyword where they differ.
func combine(join string, schemas ...rawjson.Object) (properties rawjson.Object) {
	variants := map[string][]json.RawMessage{}
	for _, s := range schemas {
		for _, p := range s.Object("properties") {
			if variants[p.Name] == nil {
				properties = append(properties, p)
			}
			variants[p.Name] = appendNew(variants[p.Name], p.Value)
		}
	}
	for i, p := range properties {
		if all := variants[p.Name]; len(all) > 1 {
			properties[i].Value = keyword(join, rawjson.Array(all...)).JSON()
		}
	}
	return properties
}

func appendNew(values []json.RawMessage, value json.RawMessage) []json.RawMessage {
	if slices.ContainsFunc(values, func(other json.RawMessage) bool { return bytes.Equal(other, value) }) {
		return values
	}
	return append(values, value)
}
