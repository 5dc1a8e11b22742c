package app

import (
	"bytes"
	"cmp"
	"context"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"mime/multipart"
	"net/http"
	"net/textproto"
	"net/url"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/template"
)

// A request gathers the options of one call.
type request struct {
	params      map[string]string
	query       url.Values
	header      http.Header
	contentType string
	body        []byte
}

func (r *request) setBody(contentType string, body []byte) error {
	if r.contentType != "" {
		return errors.New("the request has two bodies")
	}
	r.contentType, r.body = contentType, body
	return nil
}

func (a *API) newRequest(ctx context.Context, method, path string, options []Option) (*http.Request, error) {
	r := &request{params: map[string]string{}, query: url.Values{}, header: http.Header{}}
	for _, o := range options {
		if o.apply == nil {
			continue
		}
		if err := o.apply(r); err != nil {
			return nil, err
		}
	}
	path, err := expand(path, r.params)
	if err != nil {
		return nil, err
	}
	target, err := a.resolve(path, r.query)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, target, bytes.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	req.Header = r.header
	if r.contentType != "" && req.Header.Get("Content-Type") == "" {
		req.Header.Set("Content-Type", r.contentType)
	}
	if req.Header.Get("Accept") == "" && a.Header.Get("Accept") == "" {
		req.Header.Set("Accept", "application/json, */*;q=0.8")
	}
	return req, nil
}

// expand fills each {name} in one pass, so that a value is never read as one.
func expand(path string, params map[string]string) (string, error) {
	for name := range params {
		if !strings.Contains(path, "{"+name+"}") {
			return "", fmt.Errorf("the path has no {%s}", name)
		}
	}
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(path, "{")
		name, after, found := strings.Cut(rest, "}")
		if !found {
			return out.String() + path, nil
		}
		value, given := params[name]
		if !given {
			return "", fmt.Errorf("{%s} has no value: add the option app.Param", name)
		}
		if template.LeavesSegment(value) {
			return "", fmt.Errorf("%s cannot be %q, which would name another path", name, value)
		}
		out.WriteString(before)
		out.WriteString(strings.ReplaceAll(url.QueryEscape(value), "+", "%20"))
		path = after
	}
}

// resolve puts a path below the base URL. A whole URL, such as a link to the
// next page, is taken as it is if it has the same origin.
func (a *API) resolve(path string, query url.Values) (string, error) {
	base, err := url.Parse(a.BaseURL)
	if err != nil || base.Host == "" || (base.Scheme != "http" && base.Scheme != "https") {
		return "", errors.New("the API's BaseURL must be a URL such as https://api.example.com")
	}
	inherited := base.RawQuery
	if !strings.HasPrefix(path, "http://") && !strings.HasPrefix(path, "https://") {
		base.RawQuery, base.Fragment = "", ""
		if path != "" && path[0] != '?' {
			path = strings.TrimSuffix(base.String(), "/") + "/" + strings.TrimPrefix(path, "/")
		} else {
			path = base.String() + path
		}
	} else {
		inherited = ""
	}
	target, err := url.Parse(path)
	if err != nil {
		return "", errors.Unwrap(err) // without the URL, which may hold a password
	}
	if origin(target) != origin(base) {
		return "", fmt.Errorf("the URL is not at %s", origin(base))
	}
	queries := []string{inherited, target.RawQuery, query.Encode()}
	target.RawQuery = strings.Join(slices.DeleteFunc(queries, func(q string) bool { return q == "" }), "&")
	return target.String(), nil
}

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
