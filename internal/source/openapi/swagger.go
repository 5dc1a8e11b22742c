package openapi

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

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
