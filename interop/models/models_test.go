package models_test

import (
	"context"
	"encoding/json"
	"reflect"
	"testing"

	"github.com/toolfab/toolfab/tool"
)

type findArgs struct {
	Filter string            `json:"$filter" description:"What to match."`
	Limit  int               `json:"limit" default:"5" maximum:"50"`
	Order  *string           `json:"order" enum:"asc,desc"`
	Labels map[string]string `json:"labels,omitempty"`
}

const (
	// written is what a model sends to shop_find, and found what comes back.
	written = `{"_filter":"tea","limit":null,"order":null,"labels":"{\"a\":\"b\"}"}`
	found   = `{"$filter":"tea","limit":5,"order":null,"labels":{"a":"b"}}`
)

func manager(t *testing.T) *tool.Manager {
	t.Helper()
	find := func(_ context.Context, in findArgs) (findArgs, error) { return in, nil }
	photo := func(context.Context, struct{}) ([]tool.Content, error) {
		return []tool.Content{tool.Text("A pot."), tool.Image([]byte{1}, "image/png")}, nil
	}
	m := tool.NewManager()
	err := m.RegisterApp(tool.NewApp("shop", tool.Func(find, "Finds items.", tool.Name("find")), tool.Func(photo, "Shows an item.", tool.Name("photo"))))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func read[T any](t *testing.T, raw []byte) (value T) {
	t.Helper()
	if err := json.Unmarshal(raw, &value); err != nil {
		t.Fatalf("%s as %T: %v", raw, value, err)
	}
	return value
}

func encode(t *testing.T, value any) []byte {
	t.Helper()
	raw, err := json.Marshal(value)
	if err != nil {
		t.Fatal(err)
	}
	return raw
}

// through reads JSON into a library's type, which must write the same JSON back.
func through[T any](t *testing.T, raw []byte) T {
	t.Helper()
	value := read[T](t, raw)
	if back := encode(t, value); !reflect.DeepEqual(read[any](t, back), read[any](t, raw)) {
		t.Errorf("%T changed\n%s\ninto\n%s", value, raw, back)
	}
	return value
}

func definitions[T any](t *testing.T, f tool.Format) (typed []T) {
	t.Helper()
	all, err := manager(t).ListTools(f)
	if err != nil {
		t.Fatal(err)
	}
	for _, raw := range all {
		typed = append(typed, through[T](t, raw))
	}
	return typed
}

// respond gives the manager a call of a library's type, and its answer another.
func respond[T any](t *testing.T, f tool.Format, call any) T {
	t.Helper()
	answer, err := manager(t).Respond(t.Context(), f, encode(t, call))
	if err != nil {
		t.Fatal(err)
	}
	return through[T](t, answer)
}

func want[T comparable](t *testing.T, got, wanted T) {
	t.Helper()
	if got != wanted {
		t.Errorf("got %v, want %v", got, wanted)
	}
}
