// Command notes is a web server with its own sign-in, which gains MCP in addMCP.
//
//	go run ./examples/notes
package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"net/http"
	"time"

	"github.com/toolfab/toolfab/server"
	"github.com/toolfab/toolfab/tool"
)

func addMCP(mux *http.ServeMux, s *site) error {
	caller := func(r *http.Request) (tool.Caller, error) { return tool.Caller{User: userOf(r.Context())}, nil }
	notes := tool.NewApp("notes", tool.Func(s.addNote, "Adds a note."), tool.Func(s.listNotes, "Lists your notes.", tool.ReadOnly()))
	mcp, err := server.New(server.Options{Caller: caller}, notes)
	if err == nil {
		mux.Handle("/mcp", s.signedIn(mcp))
	}
	return err
}

func main() {
	token := rand.Text()
	s := newSite(map[string]string{"demo": token})
	mux := s.routes()
	if err := addMCP(mux, s); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("Try: toolfab call http://127.0.0.1:8080/mcp add_note text=hello --auth %s\n", token)
	log.Fatal((&http.Server{Addr: "127.0.0.1:8080", Handler: mux, ReadHeaderTimeout: 10 * time.Second}).ListenAndServe())
}
