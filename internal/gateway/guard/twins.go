package guard

import (
	"bytes"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// A twin is an API's parameter that a clash has renamed, as owner__path is of
// owner. Whoever writes a rule about owner most likely means it too.
type twin struct{ name, of string }

func twinsOf(input schema.Outline) (twins []twin) {
	for _, name := range input.Names() {
		if plain, place := guardrail.CutPlace(name); place != "" {
			twins = append(twins, twin{name, plain})
		}
	}
	return twins
}

// overlookedBy reports whether a condition that names these fields reads the
// plain name and not the twin.
func (t twin) overlookedBy(fields []string) bool {
	return slices.Contains(fields, t.of) && !slices.Contains(fields, t.name)
}

// checkTwins refuses arguments in which a condition would judge one value while
// the API acts on another.
func checkTwins(twins []twin, fields []string, args rawjson.Object) error {
	for _, t := range twins {
		if !t.overlookedBy(fields) {
			continue
		}
		value, judged := args.Get(t.name), args.Get(t.of)
		if value != nil && (judged == nil || !bytes.Equal(service.Canonical(value), service.Canonical(judged))) {
			return fmt.Errorf("%s: must equal %s, because a rule reads only that", t.name, t.of)
		}
	}
	return nil
}
