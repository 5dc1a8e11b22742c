package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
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
