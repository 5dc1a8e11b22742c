package main_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"

	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/examples/webapp/itemapi"
	"github.com/toolfab/toolfab/tool"
)

type WebApp struct{ app.API }

func (*WebApp) Name() string { return "mywebapp" }

func (w *WebApp) ListTools() []*tool.Tool { // only these are exposed
	return []*tool.Tool{tool.Func(w.GetItem, "Fetches a specific item by its ID.", tool.ReadOnly())}
}

type GetItemArgs struct {
	ItemID string `json:"item_id" description:"The item's ID."`
}

type Item struct {
	Name string `json:"name"`
}

func (w *WebApp) GetItem(ctx context.Context, in GetItemArgs) (item Item, err error) {
	err = w.Get(ctx, "/items/{id}", &item, app.Param("id", in.ItemID))
	return item, err
}

func Example_main() {
	toolfab.Main(&WebApp{app.API{ // has serve, serve --stdio, worker and the other commands
		BaseURL:     "https://api.mywebapp.com",
		Integration: app.APIKey{Key: app.Secret{Name: "MYWEBAPP_API_KEY"}},
	}})
}

func Example_manager() {
	server, key := itemapi.Start()
	defer server.Close()
	ctx, webApp := context.Background(), &WebApp{app.API{BaseURL: server.URL, Integration: app.APIKey{Key: app.Secret{Value: key}}}}
	toolUseBlock := json.RawMessage(`{"type":"tool_use","id":"t1","name":"mywebapp_get_item","input":{"item_id":"1"}}`)

	m := tool.NewManager()
	err := m.RegisterApp(webApp) // mywebapp_get_item, tagged mywebapp
	if err != nil {
		log.Print(err)
	}
	definitions, err := m.ListTools(tool.Anthropic) // for the request's tools
	if err != nil {
		log.Print(err)
	}
	result, err := m.Respond(ctx, tool.Anthropic, toolUseBlock) // a tool_result block
	fmt.Println(len(definitions), string(result), err)
	// Output: 1 {"type":"tool_result","tool_use_id":"t1","content":[{"type":"text","text":"{\"name\":\"Teapot\"}"}],"is_error":false} <nil>
}
