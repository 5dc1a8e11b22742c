package openapi

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// An encoding is a way to write a body. The lower, the more it is preferred.
type encoding int

const (
	noBody encoding = iota
	asJSON
	asForm
	asMultipart
	asText
	asBytes
	unencodable
)

const (
	formType      = "application/x-www-form-urlencoded"
	multipartType = "multipart/form-data"
)

// A body says how the body of an operation is written.
type body struct {
	encoding    encoding
	contentType string
	required    bool
	// needs are the properties without which an optional body is not sent.
	needs []string
	// parts are the properties that are written in a way of their own.
	parts map[string]field
}

// A choice is one media type of a body, with its converted schema.
type choice struct {
	body
	schema
	description string
}

func (l *loader) addBody(op operation, r *request, sig *signature) error {
	declared, err := l.resolve(op.get("requestBody"))
	if err != nil {
		return err
	}
	var best choice
	var media *node
	for _, candidate := range declared.get("content").all() {
		described, refErr := l.resolve(candidate)
		c, convErr := l.choice(candidate.name, described.get("schema"))
		err = cmp.Or(err, refErr, convErr)
		if refErr == nil && convErr == nil && (media == nil || c.rank() < best.rank()) {
			best, media = c, described
		}
	}
	if media == nil {
		return err
	}
	best.required, best.description = declared.get("required").isSet(), declared.get("description").text()
	for _, entry := range media.get("encoding").all() {
		if best.parts[entry.name], err = partOf(entry); err != nil {
			return fmt.Errorf("the body property %s: %w", entry.name, err)
		}
	}
	return best.addTo(r, sig)
}

func partOf(entry *node) (part field, err error) {
	part.contentType, _, _ = strings.Cut(entry.get("contentType").text(), ",")
	if cmp.Or(entry.get("style"), entry.get("explode"), entry.get("allowReserved")) != nil {
		part.style, err = styleOf(entry, inBody, false)
	}
	return part, err
}

func (l *loader) choice(contentType string, described *node) (choice, error) {
	s, err := l.inputs.whole(described)
	c := choice{body: body{contentType: contentType, parts: map[string]field{}}, schema: s}
	composite := is(s.Object, "object") || is(s.Object, "array") || s.Get("anyOf") != nil
	switch mediaType := webapi.MediaType(contentType); {
	case (mediaType == "*/*" || mediaType == "application/*") && !isFile(s.Object), strings.Contains(mediaType, "*+json"):
		c.encoding, c.contentType = asJSON, "application/json"
	case webapi.IsJSON(mediaType):
		c.encoding = asJSON
	case mediaType == formType && !is(s.Object, "string") && !is(s.Object, "array"):
		c.encoding = asForm
	case strings.HasPrefix(mediaType, "multipart/") && !is(s.Object, "string") && !is(s.Object, "array"):
		c.encoding, c.contentType = asMultipart, strings.Replace(mediaType, "*", "form-data", 1)
	case strings.HasPrefix(mediaType, "multipart/"), composite && mediaType != "text/plain" && mediaType != "application/octet-stream":
		c.encoding = unencodable
	case webapi.IsText(mediaType) || is(s.Object, "string") && !isFile(s.Object) && mediaType != "application/octet-stream" && !strings.Contains(mediaType, "*"):
		c.encoding, c.contentType = asText, strings.Replace(contentType, "/*", "/plain", 1)
	default:
		c.encoding = asBytes
	}
	return c, err
}

// rank puts plain JSON before its variants, and multipart before a form that
// could not hold the files. A JSON Patch is a list, whatever its schema says.
func (c choice) rank() int {
	rank := 2 * int(c.encoding)
	switch kind := webapi.MediaType(c.contentType); {
	case kind == "application/json":
		rank--
	case kind == "application/json-patch+json" && !is(c.Object, "array"):
		rank++
	case c.encoding == asForm && strings.Contains(string(c.Get("properties")), `"format":"binary"`):
		rank += 3
	}
	return rank
}

// addTo makes arguments of a body.
func (c choice) addTo(r *request, sig *signature) error {
	switch c.encoding {
	case unencodable:
		return fmt.Errorf("its body is %s, in which structured values cannot be written", c.contentType)
	case asMultipart:
		c.Object = c.markFiles(c.Object)
	case asBytes:
		c.Object = fileSchema(c.Object)
	case asText:
		c.Object = c.Without("format")
		if c.Get("type") == nil {
			c.Object = c.With("type", rawjson.Quote("string"))
		}
	}
	if hasControl(c.contentType) {
		return errors.New("the media type of its body is malformed")
	}
	sig.refs = append(sig.refs, c.refs...)
	_ = json.Unmarshal(c.Get("required"), &c.needs) // it may be absent
	if c.encoding <= asMultipart && c.flat() {
		c.addProperties(sig)
	} else {
		if c.description != "" {
			c.Object = withNote(c.Object, c.description)
		}
		mayBeEmpty := c.encoding <= asMultipart && is(c.Object, "object") && c.needs == nil && c.Get("anyOf") == nil
		sig.args = append(sig.args, argument{field{name: "body", in: wholeBody}, c.Object, c.required && !mayBeEmpty})
	}
	r.body = c.body
	return nil
}

// flat reports whether a body is an object whose properties are all listed.
// A union does not count against that if it only says which are required.
func (c choice) flat() bool {
	listed := namesOf(c.Object.Object("properties"))
	closed := c.Get("properties") != nil || string(c.Get("additionalProperties")) == "false"
	return is(c.Object, "object") && closed && c.Get("allOf") == nil && !slices.ContainsFunc(branches(c.Object, "anyOf"), func(branch rawjson.Object) bool {
		added := slices.ContainsFunc(branch.Object("properties"), func(m rawjson.Member) bool { return !listed[m.Name] })
		return added || len(branch.Without("type", "title", "description", "required", "properties")) > 0
	})
}

func namesOf(o rawjson.Object) map[string]bool {
	names := make(map[string]bool, len(o))
	for _, m := range o {
		names[m.Name] = true
	}
	return names
}

func (c choice) addProperties(sig *signature) {
	properties := c.Object.Object("properties")
	listed, required := namesOf(properties), map[string]bool{}
	for _, name := range c.needs {
		required[name] = c.required
		if !listed[name] {
			properties = append(properties, rawjson.Member{Name: name, Value: json.RawMessage("{}")})
		}
	}
	for _, p := range properties {
		s, _ := rawjson.Parse(p.Value)
		sig.args = append(sig.args, argument{field{name: p.Name, in: inBody}, s, required[p.Name]})
	}
	sig.others = c.Get("additionalProperties")
}

// addSwaggerBody reads a body as Swagger 2.0 declares it: among the parameters.
func (l *loader) addSwaggerBody(op operation, declared []*node, r *request, sig *signature) error {
	consumes := cmp.Or(op.get("consumes"), l.root.get("consumes")).texts()
	var form []*node
	for _, p := range declared {
		switch p.get("in").text() {
		case wholeBody:
			return l.addBodyParameter(p, consumes, r, sig)
		case inForm:
			form = append(form, p)
		}
	}
	if form == nil {
		return nil
	}
	return l.addForm(form, consumes, r, sig)
}

func (l *loader) addBodyParameter(p *node, consumes []string, r *request, sig *signature) error {
	if len(consumes) == 0 {
		consumes = []string{"application/json"}
	}
	var best choice
	for i, contentType := range consumes {
		c, err := l.choice(contentType, p.get("schema"))
		if err != nil {
			return err
		}
		if i == 0 || c.rank() < best.rank() {
			best = c
		}
	}
	best.required, best.description = p.get("required").isSet(), p.get("description").text()
	return best.addTo(r, sig)
}

func (l *loader) addForm(form []*node, consumes []string, r *request, sig *signature) error {
	c := choice{body: body{encoding: asForm, contentType: formType, parts: map[string]field{}}}
	takes := func(mediaType string) bool {
		return slices.ContainsFunc(consumes, func(contentType string) bool { return webapi.MediaType(contentType) == mediaType })
	}
	multipart := takes(multipartType) && !takes(formType)
	var properties rawjson.Object
	var required []string
	for _, p := range form {
		name := p.get("name").text()
		s, err := l.inputs.whole(p)
		if err != nil {
			return fmt.Errorf("the parameter %s: %w", name, err)
		}
		properties, c.refs = append(properties, rawjson.Member{Name: name, Value: s.JSON()}), append(c.refs, s.refs...)
		if p.get("required").isSet() {
			c.required, required = true, append(required, name)
		}
		how, _ := styleOf(p, inBody, true) // every collectionFormat is a style
		c.parts[name] = field{style: how}
		multipart = multipart || isFile(s.Object) || isFile(s.Object.Object("items"))
	}
	if multipart {
		c.encoding, c.contentType = asMultipart, multipartType
	}
	c.Object = rawjson.Object{
		{Name: "type", Value: rawjson.Quote("object")},
		{Name: "properties", Value: properties.JSON()},
		{Name: "required", Value: rawjson.Marshal(required)},
	}
	return c.addTo(r, sig)
}
