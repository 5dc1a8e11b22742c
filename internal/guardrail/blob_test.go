package guardrail

import (
	"encoding/base64"
	"fmt"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func TestTextBlobsAreRedactedInTheirOwnEncoding(t *testing.T) {
	rule, err := CompileResult("rule", service.ResultGuardrail{Type: "replace", Match: []string{`hunter\d`}, Replace: "[X]"})
	if err != nil {
		t.Fatal(err)
	}
	redacted := func(blob, want string) {
		t.Helper()
		const frame = `[{"blob":%q}]`
		v, err := (&Filter{Rules: []*ResultRule{rule}}).apply(rawjson.Object{{Name: "contents", Value: fmt.Appendf(nil, frame, blob)}})
		if got := string(v.message.Get("contents")); err != nil || got != fmt.Sprintf(frame, want) {
			t.Errorf("%s became %s, %v, want %s", blob, got, err, want)
		}
	}
	for _, charset := range []encoding.Encoding{
		unicode.UTF8, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		for _, alphabet := range []*base64.Encoding{base64.StdEncoding, base64.RawStdEncoding, base64.URLEncoding, base64.RawURLEncoding} {
			for _, rest := range []string{"", "?", "???é\r\n"} {
				before, _ := charset.NewEncoder().Bytes([]byte("a hunter2" + rest))
				after, _ := charset.NewEncoder().Bytes([]byte("a [X]" + rest))
				redacted(alphabet.EncodeToString(before), base64.StdEncoding.EncodeToString(after))
			}
		}
	}
	redacted("hunter2", "[X]") // plain text that is also unpadded base64
}
