package client

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/cli/term"
	"github.com/toolfab/toolfab/internal/service"
)

func TestFailedSaveIsOneJSONFailureThatKeepsTheData(t *testing.T) {
	const image = `{"type":"image","mimeType":"image/png","data":"aGkK"}`
	for result, show := range map[string]func(output, *service.Reply) error{
		`{"content":[` + image + `]}`:                            output.toolResult,
		`{"contents":[{"uri":"a://b","blob":"aGkK"}]}`:           output.resourceResult,
		`{"messages":[{"role":"user","content":` + image + `}]}`: output.promptResult,
	} {
		var printed bytes.Buffer
		dir := t.TempDir()
		out, err := newOutput(term.IO{Out: &printed}, true, dir, "draw")
		if err != nil {
			t.Fatal(err)
		}
		if err := os.Remove(dir); err != nil { // as if during the call
			t.Fatal(err)
		}
		if err := show(out, &service.Reply{Result: split(json.RawMessage(result))}); err == nil || !strings.HasPrefix(err.Error(), "--save: ") {
			t.Errorf("%s: got the error %v", result, err)
		}
		var got struct {
			Content []struct{ Text string }
			IsError bool `json:"is_error"`
		}
		err = json.Unmarshal(printed.Bytes(), &got)
		if err != nil || !got.IsError || !strings.HasPrefix(got.Content[0].Text, "--save: ") || !strings.Contains(printed.String(), "aGkK") {
			t.Errorf("%s: printed %s (%v)", result, &printed, err)
		}
	}
}
