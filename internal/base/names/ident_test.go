package names_test

import (
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/names"
)

func TestSnake(t *testing.T) {
	for name, want := range map[string]string{
		"GetItem": "get_item", "getHTTPStatus": "get_http_status", "ListIDs": "list_ids", "URLsByUser": "urls_by_user",
		"APIUsers": "api_users", "GetV2Item": "get_v2_item", "read-file.now": "read_file_now", "": "",
	} {
		if got := names.Snake(name); got != want {
			t.Errorf("%q: got %q, want %q", name, got, want)
		}
	}
}

func FuzzWords(f *testing.F) {
	f.Add("getHTTPStatus_Éa\xff")
	f.Fuzz(func(t *testing.T, text string) {
		rest := text
		for _, word := range names.Words(text) {
			var found bool
			if _, rest, found = strings.Cut(rest, word); !found || word == "" {
				t.Fatalf("%q is not the next word of %q", word, text)
			}
		}
	})
}
