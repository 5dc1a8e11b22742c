package app

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/textproto"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// An Option is a part of a request.
type Option struct{ apply func(*request) error }

// Param fills {name} in the path with an escaped value, which therefore stays
// within its segment. An empty value, . and .. are refused.
func Param(name string, value any) Option {
	return Option{func(r *request) error {
		texts, err := texts(value)
		r.params[name] = strings.Join(texts, ",")
		return err
	}}
}

// Query adds a query parameter: once for each element of a slice, and not at
// all for nil, a nil pointer or the empty string.
func Query(name string, value any) Option {
	return Option{func(r *request) error {
		if v := reflect.ValueOf(value); v.Kind() == reflect.String && v.Len() == 0 {
			return nil
		}
		texts, err := texts(value)
		r.query[name] = append(r.query[name], texts...)
		return err
	}}
}

// Header sets a header of this request.
func Header(name, value string) Option {
	return Option{func(r *request) error {
		r.header.Set(name, value)
		return nil
	}}
}

// Body sends bytes of a media type.
func Body(contentType string, data []byte) Option {
	return Option{func(r *request) error { return r.setBody(contentType, data) }}
}

// JSON sends a value as a JSON body.
func JSON(value any) Option {
	return Option{func(r *request) error {
		data, err := json.Marshal(value)
		return errors.Join(err, r.setBody("application/json", data))
	}}
}

// Form sends fields as an application/x-www-form-urlencoded body.
func Form(fields url.Values) Option {
	return Body("application/x-www-form-urlencoded", []byte(fields.Encode()))
}

// A File is a file in a [Multipart] body.
type File struct {
	// Field is the form's name for the file, and Name is the file's own.
	Field, Name string
	// ContentType is application/octet-stream if empty.
	ContentType string
	Data        []byte
}

// Multipart sends fields and files as a multipart/form-data body.
func Multipart(fields url.Values, files ...File) Option {
	return Option{func(r *request) error {
		var parts []File
		for _, name := range slices.Sorted(maps.Keys(fields)) {
			for _, value := range fields[name] {
				parts = append(parts, File{Field: name, Data: []byte(value)})
			}
		}
		for _, f := range files {
			f.Name, f.ContentType = cmp.Or(f.Name, "file"), cmp.Or(f.ContentType, "application/octet-stream")
			parts = append(parts, f)
		}
		var body bytes.Buffer
		w := multipart.NewWriter(&body)
		for _, part := range parts {
			if err := writePart(w, part); err != nil {
				return err
			}
		}
		return errors.Join(w.Close(), r.setBody(w.FormDataContentType(), body.Bytes()))
	}}
}

func writePart(w *multipart.Writer, part File) error {
	if strings.ContainsAny(part.Field+part.Name+part.ContentType, "\r\n") {
		return fmt.Errorf("the name or type of the part %q holds a line break", part.Field)
	}
	if part.Name == "" {
		return w.WriteField(part.Field, string(part.Data))
	}
	content, err := w.CreatePart(textproto.MIMEHeader{
		"Content-Disposition": {multipart.FileContentDisposition(part.Field, part.Name)},
		"Content-Type":        {part.ContentType},
	})
	if err == nil {
		_, err = content.Write(part.Data)
	}
	return err
}

// texts writes a value as a URL has it.
func texts(value any) ([]string, error) {
	v := reflect.ValueOf(value)
	if !v.IsValid() || (v.Kind() == reflect.Pointer && v.IsNil()) {
		return nil, nil
	}
	if marshaler, ok := value.(encoding.TextMarshaler); ok {
		text, err := marshaler.MarshalText()
		return []string{string(text)}, err
	}
	switch v.Kind() {
	case reflect.Pointer:
		return texts(v.Elem().Interface())
	case reflect.Float32, reflect.Float64:
		return []string{strconv.FormatFloat(v.Float(), 'f', -1, v.Type().Bits())}, nil
	case reflect.Slice, reflect.Array:
		var all []string
		for i := range v.Len() {
			element, err := texts(v.Index(i).Interface())
			if err != nil {
				return nil, err
			}
			all = append(all, element...)
		}
		return all, nil
	case reflect.Map, reflect.Struct, reflect.Func, reflect.Chan:
		return nil, fmt.Errorf("a %T cannot be part of a URL", value)
	}
	return []string{fmt.Sprint(value)}, nil
}
