package publish

import (
	"fmt"
	"slices"
)

// editorName is the longest name that editors keep whole. VS Code puts up to 18
// characters before a name and cuts the two at 64, and Cursor is reported to
// drop a name of more than about 52.
const editorName = 46

// LongNames has a warning, with the fix, for each list whose tools' names
// editors would cut. Its result must not be changed.
func (p *Publisher) LongNames() []string {
	c := p.cache.Load()
	c.checkNames.Do(func() {
		for _, scope := range append([]Scope{Merged}, p.Toolsets()...) {
			if warning := longNames(scope, p.toolNames(scope)); warning != "" {
				c.longNames = append(c.longNames, warning)
			}
		}
	})
	return c.longNames
}

// toolNames builds no index, as nobody may ever ask for this scope's list.
func (p *Publisher) toolNames(scope Scope) []string {
	set, guard := p.toolset(scope), p.config.Guard
	scheme := p.naming.Load().within(set)
	if scheme.Max <= editorName {
		return nil
	}
	var tools []Named
	for _, name := range p.serviceNames(scope, set) {
		catalog := p.catalog(name)
		for _, t := range catalog.Tools {
			if !t.Private && (set == nil || set.Holds(catalog, Tools.Method(), name, t.Name)) {
				tools = append(tools, Named{name, guard.Shown(name, catalog, t).ShownName()})
			}
		}
	}
	return scheme.Names(tools)
}

func longNames(scope Scope, names []string) string {
	cut := func(name string) string { return name[:min(len(name), editorName)] }
	uses := map[string]int{}
	for _, name := range names {
		uses[cut(name)]++
	}
	long := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == cut(name) })
	if len(long) == 0 {
		return ""
	}
	clashes := ""
	if n := len(slices.DeleteFunc(slices.Clone(names), func(name string) bool { return uses[cut(name)] == 1 })); n > 0 {
		clashes = fmt.Sprintf(" Once cut, %d of them clash, and VS Code then stops adding tools.", n)
	}
	path, key := "/mcp", "gateway"
	if name, ok := scope.Toolset(); ok {
		path, key = "/mcp/"+name, "gateway.toolsets."+name
	}
	return fmt.Sprintf("Editors may cut or drop tool names of more than %d characters. %s has %d, such as %s.%s Set naming: short and max_name: %[1]d under %[6]s.",
		editorName, path, len(long), long[0], clashes, key)
}
