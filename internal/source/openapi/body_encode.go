package openapi

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"mime"
	"mime/multipart"
	"net/textproto"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// encode writes the body. With none to send, the content type is empty.
func (b body) encode(fields []field, args rawjson.Object) (contentType string, content []byte, err error) {
	value, err := b.value(fields, args)
	if value == nil || err != nil {
		return "", nil, err
	}
	switch b.encoding {
	case asJSON:
		return b.contentType, compact(value), nil
	case asText:
		return b.contentType, []byte(scalar(value)), nil
	case asBytes:
		f, err := readUpload("body", value, b.contentType)
		return f.contentType, f.data, err
	}
	if !rawjson.IsObject(value) {
		return "", nil, fmt.Errorf("body: must be an object, to be sent as %s", b.contentType)
	}
	if b.encoding == asForm {
		return b.contentType, b.form(members(value)), nil
	}
	return b.multipart(members(value))
}

// value gathers the arguments that belong to the body, under their own names.
func (b body) value(fields []field, args rawjson.Object) (json.RawMessage, error) {
	var object rawjson.Object
	for _, arg := range args {
		i := slices.IndexFunc(fields, func(f field) bool { return f.arg == arg.Name })
		switch {
		case i < 0 && slices.ContainsFunc(fields, func(f field) bool { return f.in == inBody && f.name == arg.Name }):
			return nil, fmt.Errorf("%s: goes by another name here: see the input schema", arg.Name)
		case i < 0:
			object = append(object, arg)
		case fields[i].in == wholeBody:
			return arg.Value, nil
		case fields[i].in == inBody:
			object = append(object, rawjson.Member{Name: fields[i].name, Value: arg.Value})
		}
	}
	if b.encoding == noBody || object == nil && !b.required {
		return nil, nil
	}
	for _, name := range b.needs {
		if object.Get(name) == nil {
			return nil, fmt.Errorf("%s: is required once any other part of the body is given", name)
		}
	}
	return object.JSON(), nil
}

func (b body) form(properties rawjson.Object) []byte {
	var texts []string
	for _, property := range properties {
		part := b.parts[property.Name]
		if part.kind == "" {
			// With no style, an array repeats its name and an object is JSON.
			part.style = style{kind: "form", explode: true, asJSON: rawjson.IsObject(property.Value) || webapi.IsJSON(webapi.MediaType(part.contentType))}
		}
		for _, p := range part.pairs(property.Name, property.Value, part.escapeQuery) {
			texts = append(texts, p.name+"="+p.value)
		}
	}
	return []byte(strings.Join(texts, "&"))
}

func (b body) multipart(properties rawjson.Object) (contentType string, content []byte, err error) {
	var out bytes.Buffer
	w := multipart.NewWriter(&out)
	for _, property := range properties {
		uploads, err := b.parts[property.Name].uploads(property)
		if err != nil {
			return "", nil, err
		}
		for _, u := range uploads {
			if err := u.write(w); err != nil {
				return "", nil, err
			}
		}
	}
	err = w.Close()
	return mime.FormatMediaType(b.contentType, map[string]string{"boundary": w.Boundary()}), out.Bytes(), err
}

// uploads makes the parts of one property: one for each item of an array.
func (f field) uploads(property rawjson.Member) (all []upload, err error) {
	if f.kind != "" && !f.file {
		for _, p := range f.pairs(property.Name, property.Value, unescaped) {
			all = append(all, upload{field: p.name, data: []byte(p.value)})
		}
		return all, nil
	}
	declaredJSON := webapi.IsJSON(webapi.MediaType(f.contentType))
	values := rawjson.Object{property}
	if property.Value[0] == '[' && (f.file || !declaredJSON) {
		values = members(property.Value)
	}
	for _, m := range values {
		u := upload{field: property.Name, contentType: f.contentType, data: []byte(scalar(m.Value))}
		if f.file {
			if u, err = readUpload(property.Name, m.Value, f.contentType); err != nil {
				return nil, err
			}
		} else if declaredJSON || m.Value[0] == '{' || m.Value[0] == '[' {
			u.contentType, u.data = cmp.Or(f.contentType, "application/json"), compact(m.Value)
		}
		all = append(all, u)
	}
	return all, nil
}

func (u upload) write(w *multipart.Writer) error {
	if hasControl(u.field + u.name + u.contentType) {
		return fmt.Errorf("%q: the name or type of a part cannot hold a control character", u.field)
	}
	header := textproto.MIMEHeader{"Content-Disposition": {multipart.FileContentDisposition(u.field, u.name)}}
	if u.name == "" {
		header.Set("Content-Disposition", strings.TrimSuffix(header.Get("Content-Disposition"), `; filename=""`))
	}
	if u.contentType != "" {
		header.Set("Content-Type", u.contentType)
	}
	part, err := w.CreatePart(header)
	if err == nil {
		_, err = part.Write(u.data)
	}
	return err
}
