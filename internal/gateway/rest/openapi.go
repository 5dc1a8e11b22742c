package rest

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/httpjson"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/version"
	"github.com/toolfab/toolfab/internal/gateway/publish"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	schemasAt = "#/components/schemas/"

	failureResponse = `{"Failure":{"description":"The call was refused or failed.","content":{"application/json":{"schema":{` +
		`"type":"object","required":["error","error_description"],` +
		`"properties":{"error":{"type":"string"},"error_description":{"type":"string"},"call_id":{"type":"string"},"result":{}}}}}}}`
)

type document struct {
	OpenAPI string `json:"openapi"`
	Info    struct {
		Title   string `json:"title"`
		Version string `json:"version"`
	} `json:"info"`
	Servers    json.RawMessage `json:"servers"`
	Security   json.RawMessage `json:"security,omitempty"`
	Paths      rawjson.Object  `json:"paths"`
	Components struct {
		Schemas         rawjson.Object  `json:"schemas"`
		Responses       json.RawMessage `json:"responses"`
		SecuritySchemes json.RawMessage `json:"securitySchemes,omitempty"`
	} `json:"components"`
}

type pathItem struct {
	Get  *operation `json:"get,omitempty"`
	Post operation  `json:"post"`
}

type operation struct {
	ID          string      `json:"operationId"`
	Summary     string      `json:"summary,omitempty"`
	Description string      `json:"description,omitempty"`
	Tags        []string    `json:"tags"`
	Parameters  []parameter `json:"parameters,omitempty"`
	RequestBody *body       `json:"requestBody,omitempty"`
	Responses   struct {
		OK      body            `json:"200"`
		Default json.RawMessage `json:"default"`
	} `json:"responses"`
}

type body struct {
	Description string          `json:"description,omitempty"`
	Required    bool            `json:"required,omitempty"`
	Content     json.RawMessage `json:"content"`
}

type parameter struct {
	Name        string          `json:"name"`
	In          string          `json:"in"`
	Description string          `json:"description,omitempty"`
	Required    bool            `json:"required,omitempty"`
	Schema      json.RawMessage `json:"schema,omitempty"`
	Content     json.RawMessage `json:"content,omitempty"`
}

// OpenAPI serves [OpenAPIPattern]: the tools that the caller may use.
func (d *Door) OpenAPI(w http.ResponseWriter, r *http.Request, caller service.Caller) {
	if failure := CrossSite(r); failure != nil {
		failure.Write(w)
		return
	}
	if d.publisher.Settle(r.Context(), publish.Merged) != nil {
		return // the caller left
	}
	settings := d.settings()
	// The URL is absolute, so that a saved copy of the document still works.
	server := rawjson.Object{{Name: "url", Value: rawjson.Quote(settings.RootFor(r))}}
	doc := document{OpenAPI: "3.1.0", Servers: rawjson.Array(server.JSON())}
	doc.Info.Title, doc.Info.Version = "Toolfab", version.String()
	doc.Components.Responses = json.RawMessage(failureResponse)
	if settings.Auth.Enabled() {
		doc.Security = json.RawMessage(`[{"bearer":[]}]`)
		doc.Components.SecuritySchemes = json.RawMessage(`{"bearer":{"type":"http","scheme":"bearer"}}`)
	}
	for _, e := range d.publisher.View(publish.Merged, caller).Entries(publish.Tools) {
		doc.add(e)
	}
	httpjson.Write(w, rawjson.Marshal(doc))
}

func (doc *document) add(e *publish.Entry) {
	def := e.Def(false).With("inputSchema", e.InputSchema())
	input, inputRef := doc.addSchema(e.Name+".input", def.Get("inputSchema"))
	outputRef := json.RawMessage("{}")
	if output := e.Tool.OutputSchema(); rawjson.IsObject(output) {
		_, outputRef = doc.addSchema(e.Name+".output", output)
	}
	op := operation{
		ID: e.Name, Tags: []string{e.Service}, Description: def.Text("description"),
		Summary: cmp.Or(def.Text("title"), def.Object("annotations").Text("title")),
	}
	op.Responses.OK = body{Description: "The task's result.", Content: asJSON(outputRef)}
	op.Responses.Default = json.RawMessage(`{"$ref":"#/components/responses/Failure"}`)
	schema := schema.NewOutline(def.Get("inputSchema"))
	item := pathItem{Post: op}
	item.Post.RequestBody = &body{Required: len(schema.Missing(nil)) > 0, Content: asJSON(inputRef)}
	if e.Tool.ReadOnly() {
		op.ID, op.Parameters = e.Name+".get", parameters(schema, input.Object("properties"))
		item.Get = &op
	}
	path := "/api/" + url.PathEscape(e.Service) + "/" + url.PathEscape(e.ShortName)
	doc.Paths = append(doc.Paths, rawjson.Member{Name: path, Value: rawjson.Marshal(item)})
}

// addSchema files a schema under components, where its references to its own
// parts must now point. It returns the schema as filed, and a reference to it.
func (doc *document) addSchema(name string, raw json.RawMessage) (rawjson.Object, json.RawMessage) {
	filed, _ := rawjson.Parse(schema.Relocate(raw, strings.TrimPrefix(schemasAt, "#")+name))
	filed = filed.Without("$id", "$schema")
	doc.Components.Schemas = append(doc.Components.Schemas, rawjson.Member{Name: name, Value: filed.JSON()})
	return filed, rawjson.Object{{Name: "$ref", Value: rawjson.Quote(schemasAt + name)}}.JSON()
}

func parameters(schema schema.Outline, properties rawjson.Object) (all []parameter) {
	for _, p := range schema.Params() {
		param := parameter{Name: p.Name, In: "query", Required: p.Required, Schema: properties.Get(p.Name)}
		param.Description, _ = rawjson.Unquote(p.Keyword("description"))
		if param.Schema == nil { // it is behind a reference or in a union
			param.Schema = rawjson.Marshal(struct {
				Type []string `json:"type,omitempty"`
			}{p.Types()})
		}
		if slices.Contains(p.Types(), "object") || slices.Contains(p.Items().Types(), "object") {
			param.Schema, param.Content = nil, asJSON(param.Schema)
		}
		all = append(all, param)
	}
	return all
}

func asJSON(schema json.RawMessage) json.RawMessage {
	return slices.Concat([]byte(`{"application/json":{"schema":`), schema, []byte("}}"))
}
