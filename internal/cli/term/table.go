package term

import (
	"encoding/json"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// maxCell is the width at which a cell is cut, in characters.
const maxCell = 80

// Table writes valid JSON as rows: one for each element of an array, or for each
// member of an object of objects. If label is set, value is an object whose
// names fill a first column of that name.
func Table(value json.RawMessage, label string) string {
	rows := rowsOf(value, label)
	var columns []string
	for _, row := range rows {
		for _, m := range row {
			if !slices.Contains(columns, m.Name) {
				columns = append(columns, m.Name)
			}
		}
	}
	if len(columns) == 0 {
		return ""
	}
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	line := func(text func(column string) string) {
		cells := make([]string, len(columns))
		for i, column := range columns {
			cells[i] = fit(text(column))
		}
		_, _ = w.Write([]byte(strings.Join(cells, "\t") + "\n")) // a builder takes everything
	}
	line(strings.ToUpper)
	for _, row := range rows {
		line(func(column string) string { return cell(row.Get(column)) })
	}
	w.Flush()
	var trimmed strings.Builder
	for text := range strings.Lines(out.String()) {
		trimmed.WriteString(strings.TrimRight(text, " \n") + "\n")
	}
	return trimmed.String()
}

func rowsOf(value json.RawMessage, label string) (rows []rawjson.Object) {
	if elements, err := rawjson.Elements(value); err == nil {
		for _, element := range elements {
			rows = append(rows, rowOf(element))
		}
		return rows
	}
	members, _ := rawjson.Parse(value)
	if label == "" && (len(members) == 0 || slices.ContainsFunc(members, func(m rawjson.Member) bool { return !rawjson.IsObject(m.Value) })) {
		return []rawjson.Object{rowOf(value)}
	}
	for _, m := range members {
		inner, column := []rawjson.Object{rowOf(m.Value)}, "name"
		if label != "" {
			inner, column = rowsOf(m.Value, ""), label
		}
		for _, row := range inner {
			if own := row.Get(column); own != nil && row.Text(column) != m.Name {
				row = row.With("."+column, own)
			}
			rows = append(rows, append(rawjson.Object{{Name: column, Value: rawjson.Quote(m.Name)}}, row.Without(column)...))
		}
	}
	return rows
}

func rowOf(value json.RawMessage) rawjson.Object {
	if row, err := rawjson.Parse(value); err == nil {
		return row
	}
	return rawjson.Object{{Name: "value", Value: value}}
}

func cell(value json.RawMessage) string {
	if text, ok := rawjson.Unquote(value); ok || rawjson.IsNull(value) {
		return text
	}
	elements, err := rawjson.Elements(value)
	if err != nil || slices.ContainsFunc(elements, isNested) {
		return string(value)
	}
	texts := make([]string, len(elements))
	for i, element := range elements {
		texts[i] = cell(element)
	}
	return strings.Join(texts, ", ")
}

func fit(text string) string {
	runes := []rune(strings.Join(strings.Fields(text), " "))
	if len(runes) > maxCell {
		runes = append(runes[:maxCell-1], '…')
	}
	return string(runes)
}
