package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
)

const scriptedTask = "Add a blue cup, and check that it is there."

// startScript serves Chat Completions with no model behind it. It makes three
// fixed calls, the first of them wrong, and then repeats the last result.
func startScript() *httptest.Server {
	calls := []struct{ name, arguments string }{
		{"mywebapp_create_item", `{"name":"Cup"}`},
		{"mywebapp_create_item", `{"name":"Cup","description":"Blue."}`},
		{"mywebapp_get_item", `{"item_id":"2"}`},
	}
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var conversation struct{ Messages []message }
		if json.NewDecoder(r.Body).Decode(&conversation) != nil || len(conversation.Messages) == 0 {
			http.Error(w, "no messages", http.StatusBadRequest)
			return
		}
		said := message{Role: "assistant"}
		if turn := len(conversation.Messages) / 2; turn < len(calls) {
			const shape = `{"id":"call_%d","type":"function","function":{"name":%q,"arguments":%q}}`
			said.ToolCalls = []json.RawMessage{fmt.Appendf(nil, shape, turn+1, calls[turn].name, calls[turn].arguments)}
		} else {
			said.Content = "Done: " + conversation.Messages[len(conversation.Messages)-1].Content
		}
		_ = json.NewEncoder(w).Encode(map[string][]map[string]message{"choices": {{"message": said}}}) // fails only if the client has gone
	}))
}
