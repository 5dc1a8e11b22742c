package main

import (
	"context"
	"log"
)

func Example() {
	if err := run(context.Background(), "", "", ""); err != nil {
		log.Fatal(err)
	}
	// Output:
	// task:   Add a blue cup, and check that it is there.
	// call:   {"id":"call_1","type":"function","function":{"name":"mywebapp_create_item","arguments":"{\"name\":\"Cup\"}"}}
	// result: {"role":"tool","tool_call_id":"call_1","content":"Error: invalid arguments for mywebapp_create_item: description: is required"}
	// call:   {"id":"call_2","type":"function","function":{"name":"mywebapp_create_item","arguments":"{\"name\":\"Cup\",\"description\":\"Blue.\"}"}}
	// result: {"role":"tool","tool_call_id":"call_2","content":"{\"id\":\"2\",\"name\":\"Cup\",\"description\":\"Blue.\"}"}
	// call:   {"id":"call_3","type":"function","function":{"name":"mywebapp_get_item","arguments":"{\"item_id\":\"2\"}"}}
	// result: {"role":"tool","tool_call_id":"call_3","content":"{\"id\":\"2\",\"name\":\"Cup\",\"description\":\"Blue.\"}"}
	// answer: "Done: {\"id\":\"2\",\"name\":\"Cup\",\"description\":\"Blue.\"}"
}
