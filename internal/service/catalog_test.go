package service

import (
	"slices"
	"testing"
)

func TestTemplatesAreCompiledOnce(t *testing.T) {
	c := &Catalog{Templates: []Item{{Name: "a://{x}"}, {Name: "broken://{"}, {Name: "b://{x}"}}}
	if got := c.TemplatesOf("b://1"); !slices.Equal(got, []string{"b://{x}"}) {
		t.Errorf("got %q", got)
	}
	// Compiling one takes dozens.
	if n := testing.AllocsPerRun(10, func() { c.TemplatesOf("c://1") }); n > 5 {
		t.Errorf("a look-up makes %v allocations", n)
	}
}
