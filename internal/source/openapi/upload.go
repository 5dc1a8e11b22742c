package openapi

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// isFile reports whether a converted schema describes raw bytes.
func isFile(s rawjson.Object) bool {
	return s.Text("format") == "binary" || s.Get("contentMediaType") != nil && s.Get("contentEncoding") == nil && !webapi.IsJSON(s.Text("contentMediaType"))
}

// fileSchema is the argument that stands for bytes. It is never a path: a
// caller must not be able to send the worker's files anywhere.
func fileSchema(s rawjson.Object) rawjson.Object {
	file := rawjson.Object{{Name: "type", Value: rawjson.Quote("string")}, {Name: "description", Value: rawjson.Quote(s.Text("description"))}}
	return withNote(file, "The file's content in base64, or as a data URL such as data:text/plain;name=a.txt,Hello").With("contentEncoding", rawjson.Quote("base64"))
}

// markFiles notes which properties of a multipart body are files, and gives
// them the schema of one.
func (b body) markFiles(s rawjson.Object) rawjson.Object {
	properties := s.Object("properties")
	for i, p := range properties {
		property, _ := rawjson.Parse(p.Value)
		part, file := b.parts[p.Name], property
		if is(property, "array") {
			file = property.Object("items")
		}
		// OpenAPI 3.1 declares a file by giving it no type.
		untyped := len(file.Without("title", "description")) == 0 && part.contentType != "" && !webapi.IsJSON(webapi.MediaType(part.contentType))
		if !isFile(file) && !untyped {
			continue
		}
		part.file, part.contentType = true, cmp.Or(part.contentType, file.Text("contentMediaType"))
		b.parts[p.Name], properties[i].Value = part, fileSchema(file).JSON()
		if is(property, "array") {
			properties[i].Value = property.With("items", properties[i].Value).JSON()
		}
	}
	if properties != nil {
		s = s.With("properties", properties.JSON())
	}
	var marked []json.RawMessage
	for _, branch := range branches(s, "anyOf") {
		marked = append(marked, b.markFiles(branch).JSON())
	}
	if marked != nil {
		s = s.With("anyOf", rawjson.Array(marked...))
	}
	return s
}

// An upload is a body or a part of one. Only a file has a name.
type upload struct {
	field, name, contentType string
	data                     []byte
}

// readUpload decodes a file from base64 or from a data URL.
func readUpload(field string, value json.RawMessage, declaredType string) (u upload, err error) {
	u = upload{field: field, name: field}
	text, encoded := scalar(value), true
	if header, payload, ok := strings.Cut(text, ","); ok && strings.HasPrefix(header, "data:") {
		header, encoded = strings.CutSuffix(header[len("data:"):], ";base64")
		u.contentType, text = webapi.MediaType(header), payload
		for parameter := range strings.SplitSeq(header, ";") {
			if key, name, _ := strings.Cut(parameter, "="); (key == "name" || key == "filename") && name != "" {
				u.name = path.Base(strings.ReplaceAll(unescape(name), `\`, "/"))
			}
		}
	}
	u.data = []byte(unescape(text))
	if encoded {
		text = strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(text, "=\r\n"))
		if u.data, err = base64.RawStdEncoding.DecodeString(text); err != nil {
			return u, fmt.Errorf("%s: must be the file's content in base64, or a data URL such as data:text/plain,Hello; a path is not read", field)
		}
	}
	if strings.Contains(declaredType, "*") {
		declaredType = webapi.MediaType(http.DetectContentType(u.data))
	} else if field == "body" {
		u.contentType = "" // the operation takes only the declared type
	}
	if u.contentType = cmp.Or(u.contentType, declaredType, "application/octet-stream"); hasControl(u.contentType) {
		return u, fmt.Errorf("%s: the media type is malformed", field)
	}
	return u, nil
}

// unescape takes text with a stray % as it stands.
func unescape(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}
