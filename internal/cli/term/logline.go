package term

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// LogLine says which service a record is about, what happened, and to what. It is
// empty for a line that is no record.
func LogLine(record rawjson.Object) string {
	name, cause := record.Text("service"), record.Text("error")
	var parts []string
	if name != "" {
		parts = append(parts, fmt.Sprintf("service %q", name))
	}
	if message := record.Text("msg"); message != "" && (name == "" || cause == "") {
		parts = append(parts, message)
	}
	for _, detail := range []string{cmp.Or(record.Text("operation"), record.Text("tool"), record.Text("name")), cmp.Or(cause, record.Text("reason"), record.Text("fault"))} {
		if detail != "" {
			parts = append(parts, detail)
		}
	}
	return strings.Join(parts, ": ")
}
