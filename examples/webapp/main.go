// Command webapp is an app as an MCP server or a worker. It has all of
// toolfab's commands, and brings its own HTTP API to call:
//
//	go run ./examples/webapp serve
//	go run ./examples/webapp call http://127.0.0.1:8001/mcp get_item item_id=1
package main

import (
	"github.com/toolfab/toolfab"
	"github.com/toolfab/toolfab/app"
	"github.com/toolfab/toolfab/examples/webapp/itemapi"
	"github.com/toolfab/toolfab/examples/webapp/mywebapp"
)

func main() {
	server, key := itemapi.Start()
	toolfab.Main(&mywebapp.WebApp{API: app.API{
		BaseURL: server.URL,
		// A real app names its secret instead: app.Secret{Name: "MYWEBAPP_API_KEY"}.
		Integration: app.APIKey{Key: app.Secret{Value: key}},
	}})
}
