package graphql_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	st "github.com/toolfab/toolfab/internal/test/testapp"
)

func TestAnIDIsAStringOrAnInteger(t *testing.T) {
	s, api := publish(t, "", nil)
	for _, id := range []string{`9007199254740993`, `"007"`} {
		s.Call("item", `{"id":`+id+`}`)
		st.Contains(t, api.Last().Body, `{"id":`+id+`}`)
	}
	s.Fails("item", `{"id":1.5}`, "id")
}

func TestDeprecatedArgumentsAreAskedForWhereAServerKnowsThem(t *testing.T) {
	const text = `"type":{"kind":"SCALAR","name":"String"}`
	for operation, old := range map[string]bool{`query op { find(by: "a") }`: false, `query op { find }`: true} {
		api := st.NewAPI(t)
		api.Handle(func(w http.ResponseWriter, _ *http.Request) {
			args := ""
			if asked := strings.Contains(api.Last().Body, "args(includeDeprecated: true)"); asked && old {
				http.Error(w, `{"errors":[{"message":"unknown argument"}]}`, http.StatusBadRequest)
				return
			} else if asked {
				args = `{"name":"by",` + text + `}`
			}
			fmt.Fprintf(w, `{"data":{"__schema":{"queryType":{"name":"Q"},"types":[{"kind":"OBJECT","name":"Q","fields":[{"name":"find","args":[%s],%s}]}]}}}`, args, text)
		})
		s := st.Start(t, fmt.Sprintf("{graphql: %q, operations: [op.graphql]}", api.URL), st.Files{"op.graphql": operation})
		st.Equal(t, s.Tool("op").Name, "op")
	}
}
