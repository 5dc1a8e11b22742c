// Command toolfab is a one-tool MCP server made with package server. The
// folder beside it has the same one made with the official Go SDK.
package main

import (
	"context"
	"log"
	"net/http"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

type greetArgs struct {
	Name string `json:"name" description:"Who to greet."`
}

func greet(_ context.Context, in greetArgs) (string, error) {
	return "Hello, " + in.Name, nil
}

func main() {
	greeter, err := server.New(server.Options{}, tool.NewApp("greeter", tool.Func(greet, "Greets someone.", tool.ReadOnly())))
	if err != nil {
		log.Fatal(err)
	}
	http.Handle("/mcp", greeter)
	log.Fatal(http.ListenAndServe("127.0.0.1:8080", nil))
}
