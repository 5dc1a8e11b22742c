package openapi_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

// FuzzDocument checks that whatever loads has valid schemas, and takes any
// arguments without a protocol error. The API is always the test's own.
func FuzzDocument(f *testing.F) {
	dirs, _ := filepath.Glob("testdata/cases/*")
	for _, dir := range dirs {
		document, _ := os.ReadFile(filepath.Join(dir, "spec.yaml"))
		want, _ := os.ReadFile(filepath.Join(dir, "want.json"))
		members, _ := rawjson.Parse(want)
		f.Add(string(document), string(members.Get("arguments")))
	}
	api := st.NewAPI(f)
	f.Fuzz(func(t *testing.T, document, args string) {
		s := st.Try(t, st.Files{"api.yaml": document}.Write(t), "{openapi: api.yaml, output_schemas: true, base_url: '"+api.URL+"'}")
		for _, tool := range s.Catalog().Tools {
			if _, err := schema.Compile(tool.InputSchema()); err != nil {
				t.Errorf("%s: %v", tool.InputSchema(), err)
			}
			if _, err := s.Do(t.Context(), tool.Name, args); err != nil {
				t.Error(err)
			}
		}
	})
}
