package secret

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// The shortest values that are worth hiding. Shorter ones turn up in any text.
const (
	// ShortestCredential is for a value that was sent to sign in.
	ShortestCredential = 4
	// ShortestSetting is for one that may be either, such as an env value.
	ShortestSetting = 6
)

// A Scrubber removes known secrets from text that a server or a program wrote.
// The zero value removes nothing. It is safe for concurrent use.
type Scrubber struct {
	mark  string
	forms []string
	// needles are the forms that hold no other. Text without them holds none.
	needles [][]byte
}

// NewScrubber returns a scrubber that puts mark in place of each secret of at
// least shortest bytes, whether it is plain or escaped for a URL or for JSON.
func NewScrubber(mark string, shortest int, secrets ...string) Scrubber {
	var forms []string
	for _, secret := range secrets {
		if len(secret) < max(shortest, 1) {
			continue
		}
		query, quoted := url.QueryEscape(secret), rawjson.Quote(secret)
		forms = append(forms, secret, url.PathEscape(secret), query, strings.ReplaceAll(query, "+", "%20"))
		var html bytes.Buffer
		json.HTMLEscape(&html, quoted)
		// JSON encoders differ in what they escape: HTML, slashes, or all but ASCII.
		for _, form := range []string{string(quoted), html.String(), strings.ReplaceAll(string(quoted), "/", `\/`), strconv.QuoteToASCII(secret)} {
			inner := form[1 : len(form)-1]
			twice := rawjson.Quote(inner) // a result's text is often JSON itself
			forms = append(forms, inner, string(twice[1:len(twice)-1]))
		}
	}
	slices.Sort(forms)
	s := Scrubber{mark: mark, forms: slices.Compact(forms)}
	for _, form := range s.forms {
		if !slices.ContainsFunc(s.forms, func(other string) bool { return other != form && strings.Contains(form, other) }) {
			s.needles = append(s.needles, []byte(form))
		}
	}
	return s
}

// Empty reports whether it has no secret to remove.
func (s Scrubber) Empty() bool { return len(s.forms) == 0 }

func (s Scrubber) finds(data []byte) bool {
	return slices.ContainsFunc(s.needles, func(needle []byte) bool { return bytes.Contains(data, needle) })
}

// Text returns the text without the secrets. Secrets that overlap or contain
// one another become one mark, so that no part of either is left.
func (s Scrubber) Text(text string) string {
	next := make([]int, len(s.forms)) // where each form next occurs, or len(text)
	for i, form := range s.forms {
		next[i] = indexFrom(text, form, 0)
	}
	var out strings.Builder
	done := 0
	for len(next) > 0 {
		start := slices.Min(next)
		if start == len(text) {
			break
		}
		if start >= done {
			out.WriteString(text[done:start])
			out.WriteString(s.mark)
		}
		i := slices.Index(next, start)
		done, next[i] = max(done, start+len(s.forms[i])), indexFrom(text, s.forms[i], start+1)
	}
	return out.String() + text[done:]
}

// Bytes is [Scrubber.Text] that copies nothing if the data holds no secret.
func (s Scrubber) Bytes(data []byte) []byte {
	if !s.finds(data) {
		return data
	}
	return []byte(s.Text(string(data)))
}

// JSON is [Scrubber.Bytes] for each string and number of a value, which stays
// valid. A value that is not valid is replaced whole if it holds a secret.
func (s Scrubber) JSON(value json.RawMessage) json.RawMessage {
	if !s.finds(value) {
		return value
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(value), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	var out []byte
	for read, copied := 0, 0; ; {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return append(out, value[copied:]...)
		} else if err != nil {
			return rawjson.Quote(s.mark)
		}
		end := int(dec.InputOffset())
		raw := bytes.TrimLeft(value[read:end], " \t\r\n,:")
		if read = end; (token.Kind() == '"' || token.Kind() == '0') && s.finds(raw) {
			out, copied = rawjson.AppendQuote(append(out, value[copied:end-len(raw)]...), s.Text(token.String())), end
		}
	}
}

// Object is [Scrubber.JSON] for each member's value. It copies nothing if they hold no secret.
func (s Scrubber) Object(object rawjson.Object) rawjson.Object {
	for _, m := range object {
		if s.finds(m.Value) {
			object = slices.Clone(object)
			for i := range object {
				object[i].Value = s.JSON(object[i].Value)
			}
			break
		}
	}
	return object
}

// Refusal scrubs the body of an HTTP error response, which errors and logs will
// quote, and cuts it to 1 MiB.
func (s Scrubber) Refusal(resp *http.Response) (*http.Response, error) {
	defer resp.Body.Close()
	body, err := io.ReadAll(io.LimitReader(resp.Body, 1<<20))
	if err != nil {
		return nil, err
	}
	body = s.Bytes(body)
	resp.Body, resp.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return resp, nil
}

func indexFrom(text, form string, from int) int {
	if i := strings.Index(text[from:], form); i >= 0 {
		return from + i
	}
	return len(text)
}

// WithParts returns header values along with what follows "Bearer " or
// "session=" in them, which a server may repeat alone.
func WithParts(values ...string) []string {
	all := slices.Clone(values)
	for _, value := range values {
		for part := range strings.SplitSeq(value, "; ") {
			all = append(all, part[strings.IndexAny(part, " =")+1:], part[strings.LastIndex(part, " ")+1:])
		}
	}
	return all
}
