//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

// TestOASExamples holds that each operation of each document becomes a tool
// with valid schemas.
func TestOASExamples(t *testing.T) {
	root := filepath.Join(os.Getenv("NODE_PATH"), "@readme", "oas-examples")
	api := st.NewAPI(t)
	var documents, tools int
	err := filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		name, _ := filepath.Rel(root, path)
		if err != nil || !strings.ContainsAny(name[:1], "23") || filepath.Ext(name) != ".json" && filepath.Ext(name) != ".yaml" {
			return err
		}
		t.Run(name, func(t *testing.T) {
			s := st.Start(t, fmt.Sprintf("{openapi: %q, base_url: %q, output_schemas: true}", path, api.URL), nil)
			st.Contains(t, s.Log(), "!operation skipped")
			if got, want := len(s.Catalog().Tools), operationsIn(t, path); got < want {
				t.Errorf("%d of %d operations are tools", got, want)
			}
			for _, tool := range s.Catalog().Tools {
				checkSchemas(t, s, tool)
			}
			documents, tools = documents+1, tools+len(s.Catalog().Tools)
		})
		return nil
	})
	if err != nil || documents == 0 {
		t.Fatalf("no documents in %s: run the checks through .ci/peers (%v)", root, err)
	}
	t.Logf("%d documents, %d tools", documents, tools)
}

func checkSchemas(t *testing.T, s *st.Service, tool *service.Tool) {
	for _, raw := range []json.RawMessage{tool.InputSchema(), tool.OutputSchema()} {
		if _, err := schema.Compile(raw); raw != nil && err != nil {
			t.Errorf("%s: %v", tool.Name, err)
		}
	}
	if input, _ := rawjson.Parse(tool.InputSchema()); input.Get("required") == nil {
		s.Call(tool.Name, "{}")
	}
}

// operationsIn counts the operations that stand under paths themselves.
func operationsIn(t *testing.T, path string) (n int) {
	text, _ := os.ReadFile(path)
	raw, err := yamljson.Convert(text, 200)
	if err != nil {
		t.Fatal(err)
	}
	document, _ := rawjson.Parse(raw)
	paths := document.Object("paths")
	for _, item := range paths {
		methods := paths.Object(item.Name)
		n += len(methods) - len(methods.Without("get", "put", "post", "delete", "options", "head", "patch", "trace"))
	}
	return n
}
