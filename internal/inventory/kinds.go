package inventory

import (
	"reflect"
	"slices"
	"strings"
)

// kindsOf says which kinds of service take a key. Any other key suits them all.
func kindsOf(key string) []string {
	switch key {
	case "args":
		return []string{"command"}
	case "env", "cwd":
		return []string{"command", "server", "tasks"}
	case "transport":
		return []string{"url", "server"}
	case "protocol", "isolation", "max_sessions", "session_idle":
		return []string{"command", "url", "server"}
	case "headers":
		return []string{"url", "server", "openapi", "graphql"}
	case "base_url", "output_schemas":
		return []string{"openapi"}
	case "schema", "operations", "mutations", "depth", "scalars":
		return []string{"graphql"}
	case "include", "exclude", "names":
		return []string{"openapi", "graphql"}
	}
	return nil
}

// checkKind refuses a key that the service's kind would ignore.
func (s *Service) checkKind() error {
	v := reflect.ValueOf(s).Elem()
	set := slices.DeleteFunc(fieldsOf(v.Type()), func(f field) bool { return v.FieldByIndex(f.index).IsZero() })
	for _, kind := range keysWith(set, "kind") {
		for _, f := range set {
			if kinds := kindsOf(f.key); kinds != nil && !slices.Contains(kinds, kind) {
				return fault(f.key, "has no meaning beside %s: it goes with %s", kind, strings.Join(kinds, " or "))
			}
		}
	}
	return nil
}
