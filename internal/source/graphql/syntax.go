package graphql

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vektah/gqlparser/v2/gqlerror"
)

// nameStray adds the character to a syntax error that calls it only <Invalid>.
// It is often one that cannot be seen, such as a no-break space from a web page.
func nameStray(err error, text []byte) error {
	syntax, ok := errors.AsType[*gqlerror.Error](err)
	if !ok || !strings.HasSuffix(syntax.Message, "<Invalid>") || len(syntax.Locations) == 0 {
		return err
	}
	at, number := syntax.Locations[0], 0
	for line := range strings.Lines(string(text)) {
		if number++; number != at.Line {
			continue
		}
		if characters := []rune(line); at.Column >= 1 && at.Column <= len(characters) {
			return fmt.Errorf("%w, at the character %#U", err, characters[at.Column-1])
		}
	}
	return err
}
