package openapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/modelapi"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/source/webapi"
)

// An argument is a parameter or a part of the body, before it has its name.
type argument struct {
	field
	schema   rawjson.Object
	required bool
}

// A signature gathers the arguments of one operation.
type signature struct {
	args []argument
	refs []*definition
	// others is the schema of further body properties, if they are allowed.
	others json.RawMessage
}

func (l *loader) tool(op operation) (t webapi.Tool, err error) {
	switch {
	case !op.isObject():
		return t, errors.New("it is not an object")
	case strings.EqualFold(op.method, http.MethodTrace):
		return t, errors.New("TRACE would show the caller the request's credentials")
	case op.method == "" || !isToken(op.method) || strings.EqualFold(op.method, http.MethodConnect):
		return t, errors.New("its method cannot be sent")
	}
	r := &request{method: op.method, limits: l.set.Limits}
	var sig signature
	if err := l.describeRequest(op, r, &sig); err != nil {
		return t, err
	}
	if !l.set.Spec.Validates() {
		r.body.needs = nil
	}
	l.omit(r, &sig)
	l.countSecretArgs(sig.args)
	l.describeResponse(op, r, &sig)
	if err := l.inputs.spend(costOfSchema * len(sig.args)); err != nil {
		return t, err
	}
	def := service.Definition{Name: op.name, Description: op.description(), Hints: hints(op.method)}
	r.fields = sig.name()
	if def.InputSchema, err = l.inputs.finish(sig.schema()); err != nil {
		return t, err
	}
	if l.set.Spec.OutputSchemas {
		def.OutputSchema = l.outputSchema(op)
		r.output = newOutput(def.OutputSchema)
	}
	t = webapi.Tool{Tool: service.NewTool(def), Call: r.call}
	t.Tags, t.FullName = op.get("tags").texts(), op.fullName
	for _, f := range r.fields {
		if !f.ofBody() || r.body.encoding != asJSON {
			t.NullIsAbsent = append(t.NullIsAbsent, f.arg)
		}
	}
	return t, nil
}

func (l *loader) describeRequest(op operation, r *request, sig *signature) error {
	if err := l.locateAPI(op, r); err != nil {
		return err
	}
	l.set.Calls(r.base)
	sign := l.security.of(op)
	r.api = l.set.Client(r.base+"?"+r.fixedQuery.Encode(), sign.integration)
	if !safe(op.method) {
		r.api.Retries = -1 // it may have run
	}
	declared, err := l.parameters(op)
	if err != nil {
		return err
	}
	if err := l.addParameters(declared, sign, r, sig); err != nil {
		return err
	}
	if l.swagger {
		return l.addSwaggerBody(op, declared, r, sig)
	}
	return l.addBody(op, r, sig)
}

// omit takes away the arguments that the inventory names. A path needs all of its own.
func (l *loader) omit(r *request, sig *signature) {
	for _, name := range l.set.Spec.Omit {
		sig.args = slices.DeleteFunc(sig.args, func(a argument) bool {
			named := a.in != inPath && a.in != wholeBody && (a.name == name || a.in == inHeader && strings.EqualFold(a.name, name))
			if named {
				l.omitted[name] = true
				r.body.needs = slices.DeleteFunc(r.body.needs, func(need string) bool { return need == name })
			}
			return named
		})
	}
}

func (l *loader) countSecretArgs(args []argument) {
	l.tools++
	for _, a := range args {
		plain := strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(a.name))
		if a.required && a.in != inPath && slices.Contains([]string{"token", "accesstoken", "authtoken", "apitoken", "apikey", "xapikey"}, plain) {
			l.secretArgs[a.name]++
		}
	}
}

func (op operation) description() string {
	notice := ""
	if op.get("deprecated").isSet() {
		notice = "Deprecated."
	}
	for _, n := range []*node{op.node, op.item} {
		if text := paragraphs(n.get("summary").text(), n.get("description").text()); text != "" {
			return paragraphs(notice, text)
		}
	}
	return paragraphs(notice, op.route())
}

func safe(method string) bool {
	return slices.Contains([]string{http.MethodGet, http.MethodHead, http.MethodOptions, "QUERY"}, method)
}

// hints say only what HTTP promises: a POST may or may not destroy something.
func hints(method string) service.Hints {
	replaces := method == http.MethodPut || method == http.MethodDelete
	h := service.Hints{ReadOnly: new(safe(method)), Idempotent: new(safe(method) || replaces), OpenWorld: new(true)}
	if method != http.MethodPost {
		h.Destructive = new(!safe(method))
	}
	return h
}

// name gives each argument a distinct name that model APIs accept, and returns
// the table from names to places.
func (s *signature) name() []field {
	uses := map[string]int{}
	for _, a := range s.args {
		uses[a.name]++
	}
	// The body goes first, as the first to ask for a name keeps it.
	var order []*argument
	var wanted []string
	for _, ofBody := range []bool{true, false} {
		for i, a := range s.args {
			if a.ofBody() != ofBody {
				continue
			}
			if !ofBody && uses[a.name] > 1 {
				a.name += "__" + a.in
			}
			order, wanted = append(order, &s.args[i]), append(wanted, a.name)
		}
	}
	for i, name := range (modelapi.NameRule{Extra: "-."}).Assign(wanted, nil) {
		order[i].arg = name
	}
	fields := make([]field, len(s.args))
	for i, a := range s.args {
		fields[i] = a.field
	}
	return fields
}

func (s *signature) schema() schema {
	var properties rawjson.Object
	var required []string
	for _, a := range s.args {
		properties = append(properties, rawjson.Member{Name: a.arg, Value: a.schema.JSON()})
		if a.required {
			required = append(required, a.arg)
		}
	}
	root := rawjson.Object{{Name: "type", Value: rawjson.Quote("object")}, {Name: "properties", Value: properties.JSON()}}
	if required != nil {
		root = root.With("required", rawjson.Marshal(required))
	}
	if s.others == nil {
		s.others = json.RawMessage("false")
	}
	return schema{root.With("additionalProperties", s.others), s.refs}
}
