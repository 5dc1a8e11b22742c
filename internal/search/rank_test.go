package search_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/search/model2vec"
	"github.com/toolfab/toolfab/internal/service"
	"github.com/toolfab/toolfab/internal/test/testmodel"
)

// library is like an API, where the plainest operations have the longest notes.
func library() (tools []*service.Tool) {
	notes := "\n\n" + strings.Repeat("Callers need the right scope, and pages hold thirty entries. ", 20)
	for _, t := range [][2]string{
		{"shelves_get_book_cover", "Get the cover of a book\n\nGets a book's cover. The book must be a printed book."},
		{"books_list_book_reviews", "List reviews of a book\n\nLists book reviews."},
		{"books_delete_loan_history", "Delete loan history"},
		{"books_download_loan_history", "Download loan history" + notes},
		{"items_get", "Get a book" + notes},
		{"items_list", "List books" + notes},
		{"items_get_all", "Get books" + notes},
		{"pages_create", "Create a page in a publication"},
		{"pages_fetch", "Get a page from a publication"},
	} {
		reads := !strings.HasPrefix(t[1], "Delete") && !strings.HasPrefix(t[1], "Create")
		tools = append(tools, service.NewTool(service.Definition{Name: t[0], Description: t[1], Hints: service.Hints{ReadOnly: &reads}}))
	}
	return tools
}

func TestAQueryThatCoversASummaryFindsItsTool(t *testing.T) {
	index := search.New(library())
	for query, want := range map[string]string{
		"Get a book": "items_get", "get books": "items_get_all", "books list": "items_list", "book cover": "shelves_get_book_cover",
		"delete the loan history": "books_delete_loan_history", "read a page from a public": "pages_fetch",
		"page publication": "pages_fetch", // a tie, but for the one that only reads
	} {
		if hits, _ := index.Search(query, 1, nil); !slices.Equal(names(hits), []string{want}) {
			t.Errorf("%q: got %v, want %s", query, names(hits), want)
		}
	}
}

func TestADestructiveToolLeadsOnlyIfItIsAskedFor(t *testing.T) {
	tools := []*service.Tool{
		service.NewTool(service.Definition{Name: "a", Description: "Delete build logs", Hints: service.Hints{Destructive: new(true)}}),
		service.NewTool(service.Definition{Name: "b", Description: "Download the build logs", Hints: service.Hints{ReadOnly: new(true)}}),
	}
	past := &search.Recall{History: search.NewHistory(nil), User: "ann", Tool: func(i int) string { return tools[i].Name }}
	past.History.Set("a", "ann", [][]string{search.Lesson("purge")})
	for query, want := range map[string]string{"build logs": "ba", "delete logs": "ab", "purge build logs": "ab"} {
		if hits, _ := search.New(tools).SearchWith(past, query, 5, nil); strings.Join(names(hits), "") != want {
			t.Errorf("%q: got %v, want %s", query, names(hits), want)
		}
	}
}

func TestAModelFindsOtherWordsForTheSameThing(t *testing.T) {
	model, err := model2vec.Load(testmodel.Write(t, "I8", "weather forecast umbrella", "books finance invoice"))
	if err != nil {
		t.Fatal(err)
	}
	index := search.NewWithModel(catalog(), model)
	for query, want := range map[string]string{
		"umbrella": "send_note getWeatherForecast", "invoice": "reconcile", "xylophone": "", "北京明天的天气": "cn", "forecast": "getWeatherForecast send_note",
	} {
		if hits, _ := index.Search(query, 5, nil); strings.Join(names(hits), " ") != want {
			t.Errorf("%q: got %v, want %s", query, names(hits), want)
		}
	}
}

func TestOneUserSteersOnlyTheirOwnResults(t *testing.T) {
	tools, history := catalog(), search.NewHistory(nil)
	index := search.New(tools)
	want := func(user, query, want string) {
		t.Helper()
		past := &search.Recall{History: history, User: user, Tool: func(i int) string { return tools[i].Name }}
		if hits, _ := index.SearchWith(past, query, 5, nil); strings.Join(names(hits), " ") != want {
			t.Errorf("%s, %q: got %v, want %s", user, query, names(hits), want)
		}
	}
	history.Set("ship", "ann", slices.Repeat([][]string{search.Lesson("post the parcels by courier")}, 10))
	history.Set("ship", "bob", [][]string{search.Lesson("Parcel 4711")})
	want("ann", "courier", "ship")
	want("bob", "courier", "")
	want("cat", "parcel", "ship")
	want("bob", "4711", "")
	history.Set("ship", "bob", nil)
	want("cat", "parcel", "")
}

func TestUnusedToolsKeepThreePlacesOfFive(t *testing.T) {
	var tools []*service.Tool
	history := search.NewHistory(nil)
	for name := range strings.FieldsSeq("a b c d e f g h i j") {
		tools = append(tools, service.NewTool(service.Definition{Name: name, Description: "Makes charts"}))
		if name > "e" {
			history.Set(name, "ann", [][]string{{"chart", "pie"}})
		}
	}
	past := &search.Recall{History: history, User: "ann", Tool: func(i int) string { return tools[i].Name }}
	if hits, _ := search.New(tools).SearchWith(past, "pie chart", 5, nil); strings.Join(names(hits), "") != "fagbc" {
		t.Errorf("got %v", names(hits))
	}
}
