package openapi_test

import (
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const header = "openapi: 3.0.3\ninfo: {title: t, version: '1'}\n"

// publish serves a document in front of a recording API. Keys are added to the entry.
func publish(t *testing.T, document string, keys ...string) (*st.Service, *st.API) {
	t.Helper()
	if !strings.Contains(document, "openapi:") && !strings.Contains(document, "swagger:") {
		document = header + document
	}
	api := st.NewAPI(t)
	entry := fmt.Sprintf("{openapi: api.yaml, base_url: %q, %s}", api.URL, strings.Join(keys, ", "))
	s := st.Start(t, entry, st.Files{"api.yaml": document})
	for _, tool := range s.Catalog().Tools {
		if _, err := schema.Compile(tool.InputSchema()); err != nil {
			t.Errorf("%s: %v", tool.Name, err)
		}
	}
	return s, api
}

// post is a document whose one operation, op, has a required body.
func post(mediaType, media string) string {
	return fmt.Sprintf("paths: {/x: {post: {operationId: op, requestBody: {required: true, content: {%q: %s}}}}}\n", mediaType, media)
}

// get is a document whose one operation, op, has parameters.
func get(path string, parameters ...string) string {
	return fmt.Sprintf("paths: {%q: {get: {operationId: op, parameters: [%s]}}}\n", path, strings.Join(parameters, ", "))
}

type part struct{ Name, File, Type, Data string }

func parts(t *testing.T, r st.Request) (all []part) {
	t.Helper()
	_, parameters, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	for reader := multipart.NewReader(strings.NewReader(r.Body), parameters["boundary"]); ; {
		p, err := reader.NextPart()
		if err != nil {
			if err != io.EOF {
				t.Fatal(err)
			}
			return all
		}
		data, _ := io.ReadAll(p)
		all = append(all, part{p.FormName(), p.FileName(), p.Header.Get("Content-Type"), string(data)})
	}
}

type wantedRequest struct {
	Method, Path       string
	Query, Form        [][2]string
	Headers, Multipart map[string]string
	JSON               json.RawMessage
	Text               string
}

func TestCases(t *testing.T) {
	dirs, _ := filepath.Glob("testdata/cases/*")
	if len(dirs) == 0 {
		t.Fatal("no cases")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			document, _ := os.ReadFile(filepath.Join(dir, "spec.yaml"))
			data, _ := os.ReadFile(filepath.Join(dir, "want.json"))
			var want struct {
				OperationID string
				Arguments   rawjson.Object
				Request     wantedRequest
			}
			if err := json.Unmarshal(data, &want); err != nil {
				t.Fatal(err)
			}
			s, api := publish(t, string(document))
			input, _ := rawjson.Parse(s.Tool(want.OperationID).InputSchema())
			for _, arg := range want.Arguments {
				if input.Object("properties").Get(arg.Name) == nil {
					t.Errorf("the schema lacks %s", arg.Name)
				}
			}
			s.Call(want.OperationID, string(want.Arguments.JSON()))
			want.Request.check(t, api.Last())
		})
	}
}

func (want wantedRequest) check(t *testing.T, got st.Request) {
	path, query, _ := strings.Cut(got.RequestURI, "?")
	st.Equal(t, got.Method+" "+path, want.Method+" "+want.Path)
	samePairs(t, query, want.Query)
	for name, value := range want.Headers {
		sent, _, _ := strings.Cut(got.Header.Get(name), ";")
		st.Equal(t, sent, value)
	}
	switch {
	case want.JSON != nil:
		compact, _ := rawjson.Compact(want.JSON, 100)
		st.Equal(t, got.Body, string(compact))
	case want.Form != nil:
		samePairs(t, got.Body, want.Form)
	case want.Multipart != nil:
		fields := map[string]string{}
		for _, p := range parts(t, got) {
			fields[p.Name] += p.Data
		}
		if diff := cmp.Diff(want.Multipart, fields); diff != "" {
			t.Error(diff)
		}
	default:
		st.Equal(t, got.Body, want.Text)
	}
}

func samePairs(t *testing.T, encoded string, pairs [][2]string) {
	got, err := url.ParseQuery(encoded)
	want := url.Values{}
	for _, pair := range pairs {
		want.Add(pair[0], pair[1])
	}
	if diff := cmp.Diff(want, got); diff != "" || err != nil {
		t.Error(diff, err)
	}
}

func TestAWriteThatIsCutHasAnUnknownOutcome(t *testing.T) {
	s, api := publish(t, "paths: {/a: {post: {operationId: pay}}}")
	api.Handle(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
	if _, err := s.Do(t.Context(), "pay", "{}"); err == nil || service.AsError(err).Code != service.CodeOutcomeUnknown {
		t.Errorf("got %v", err)
	}
}
