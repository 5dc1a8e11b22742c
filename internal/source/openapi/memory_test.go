package openapi_test

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestYAMLThatCannotFitTheMemoryIsRefused(t *testing.T) {
	// Its 20,000 values take about 4 MiB as YAML.
	large := `{"openapi": "3.0.3", "paths": {"/x": {"get": {}}}, "x-padding": [` + strings.Repeat("1,", 19999) + "1]}"
	files := st.Files{
		"api.json": large, "api.yaml": "# YAML\n" + large,
		"split.yaml": "openapi: 3.0.3\npaths: {/y: {get: {}}, /x: {$ref: 'api.yaml#/paths/~1x'}}",
	}
	entry := func(document, memory string) string {
		return "{openapi: " + document + ", base_url: 'http://127.0.0.1'}\nlimits: {memory: " + memory + "}"
	}
	for _, document := range []string{"api.yaml", "split.yaml"} {
		c := st.Try(t, files.Write(t), entry(document, "6MiB")).Catalog()
		if c.State != service.Down {
			t.Errorf("%s is %s", document, c.State)
		}
		st.Contains(t, c.Error, "api.yaml would take about 4 MiB", "3 MiB (half of limits.memory)", "convert it to JSON", "!no OpenAPI document")
		st.Start(t, entry(document, "8MiB"), files).Tool("get_x")
	}
	st.Start(t, entry("api.json", "6MiB"), files).Tool("get_x")

	// Documents that fit only one at a time take turns.
	s := st.Start(t, "{openapi: api.yaml, base_url: 'http://127.0.0.1'}\n  other: "+entry("api.yaml", "8MiB"), files)
	s.Service = s.Host.Get("other")
	s.Await(service.Ready)
}
