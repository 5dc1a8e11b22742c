package discover

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// An Export is an entry as it can stand without its editor.
type Export struct {
	Server
	// Variables maps each value that came from the environment to its name.
	Variables map[string]string
	// Secrets are the values that the entry took from outside its file, other than paths.
	Secrets []string
}

// Export resolves an entry for an inventory to hold. It fails, with the reason,
// if the server would then behave differently.
func (e Entry) Export() (Export, error) {
	switch oauth := e.Written.OAuth; {
	case e.scope == ofAdmin:
		return Export{}, errors.New("its file is an administrator's")
	case e.layered:
		return Export{}, errors.New("several files define it together")
	case e.restriction != "":
		return Export{}, fmt.Errorf("the gateway would not apply its %s: write that as a policy rule, and then remove the field", e.restriction)
	case oauth.ClientID+oauth.MetadataURL+oauth.RedirectURI != "" || len(oauth.Scopes) > 0:
		return Export{}, errors.New("toolfab login needs its OAuth settings")
	}
	out, lookup := Export{Variables: map[string]string{}}, e.env.Lookup
	e.env.Lookup = func(name string) (string, bool) {
		value, ok := lookup(name)
		if value != "" && !filepath.IsAbs(value) {
			out.Variables[value] = name
		}
		return value, ok
	}
	x := e.expander()
	s, warnings, err := x.resolve()
	switch {
	case err != nil:
		return Export{}, x.err
	case warnings != nil:
		return Export{}, errors.New(strings.TrimPrefix(warnings[0], fmt.Sprintf("server %q: ", e.Name)))
	case x.usesWorkspace && e.scope != ofProject:
		return Export{}, errors.New("it follows the project that is open, and the gateway would fix it to one")
	}
	out.Server = s
	out.Secrets = slices.Concat(x.inserted, slices.Collect(maps.Values(x.answers)), slices.Collect(maps.Keys(out.Variables)))
	return out, nil
}
