package client

import (
	"testing"

	"github.com/toolfab/toolfab/internal/service"
)

func TestAnExportLacksToolsThatAreOnlyForAPage(t *testing.T) {
	for format, want := range map[string]int{"": 2, "anthropic": 1} {
		var l listing
		for _, visibility := range []string{`["app","model"]`, `["app"]`} {
			tool, err := service.ParseTool([]byte(`{"name":"t","_meta":{"ui":{"visibility":` + visibility + `}}}`))
			if err != nil {
				t.Fatal(err)
			}
			l.tools = append(l.tools, tool)
		}
		if err := (listOptions{format: format}).rank(&l); err != nil || len(l.tools) != want || !l.tools[0].ForModel() {
			t.Errorf("format %q keeps %d tools, want %d: %v", format, len(l.tools), want, err)
		}
	}
}
