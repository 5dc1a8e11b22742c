package search_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

func catalog() []*service.Tool {
	tool := func(name, description string) *service.Tool {
		return service.NewTool(service.Definition{Name: name, Description: description})
	}
	tagged := tool("reconcile", "Balances the books.")
	tagged.Tags = []string{"finance"}
	return []*service.Tool{
		tool("send_note", "Sends a note, for example about the weather, to a file or a person."),
		tool("getWeatherForecast", "Tells what the next days bring."),
		tool("listHTTPRoutes", "Shows the table."),
		tool("list_repositories", "Lists an owner's projects on GitHub."),
		tool("readfile", "Opens a document to read it."),
		tool("turn_on", "Switches a lamp."),
		tool("turn_off", "Switches a lamp."),
		tool("cn", "查询指定城市的天气预报"),
		tool("jp", "ファイルを検索して結果を返します"),
		tool("menu", "Finds a café."),
		tagged,
		service.NewTool(service.Definition{Name: "ship", InputSchema: json.RawMessage(
			`{"properties":{"to":{"properties":{"zip":{"description":"The postal code."}}},"speed":{"enum":["overnight"]}}}`)}),
	}
}

func names(hits []search.Hit) (all []string) {
	for _, hit := range hits {
		all = append(all, hit.Tool.Name)
	}
	return all
}

func TestBestHit(t *testing.T) {
	index := search.New(catalog())
	for query, want := range map[string]string{
		"weather":            "getWeatherForecast", // a name outweighs a description
		"forecasting":        "getWeatherForecast",
		"http route":         "listHTTPRoutes",
		"repo":               "list_repositories",
		"github":             "list_repositories",
		"read file":          "readfile",
		"turn the lamp off":  "turn_off",
		"turn the lamp on":   "turn_on",
		"TURN_OFF":           "turn_off",
		"北京明天的天气":            "cn",
		"ファイル検索":             "jp",
		"ﾌｧｲﾙ":               "jp",
		"cafe":               "menu",
		"finance":            "reconcile",
		"postal codes":       "ship",
		"overnight delivery": "ship",
		"waether":            "getWeatherForecast",
	} {
		if hits, err := index.Search(query, 1, nil); err != nil || !slices.Equal(names(hits), []string{want}) {
			t.Errorf("%q: got %v, %v, want %s", query, names(hits), err, want)
		}
	}
}

func TestFilterAppliesBeforeTheLimit(t *testing.T) {
	hits, _ := search.New(catalog()).Search("weather", 1, func(position int) bool { return position != 1 })
	if !slices.Equal(names(hits), []string{"send_note"}) {
		t.Errorf("got %v", names(hits))
	}
}

func TestQueriesThatFindNothing(t *testing.T) {
	index := search.New(catalog())
	for _, query := range []string{"", " \t", "?!"} {
		if _, err := index.Search(query, 5, nil); !errors.Is(err, search.ErrEmptyQuery) {
			t.Errorf("%q: got %v", query, err)
		}
	}
	for _, x := range []*search.Index{index, search.New(nil)} {
		if hits, err := x.Search("a xylophone on the moon", 5, nil); err != nil || hits != nil {
			t.Errorf("got %v, %v", names(hits), err)
		}
	}
}

func FuzzSearch(f *testing.F) {
	f.Add("getHTTPStatus", "天気 ́é", "status")
	f.Add("x\xff", strings.Repeat("é", 99), "'s")
	f.Fuzz(func(t *testing.T, name, description, query string) {
		tools := append(catalog(), service.NewTool(service.Definition{Name: name, Description: description}))
		index := search.New(tools)
		all, _ := index.Search(query, 0, nil)
		top, _ := index.Search(query, 3, nil)
		if !slices.Equal(top, all[:min(3, len(all))]) {
			t.Errorf("%v does not begin %v", names(top), names(all))
		}
	})
}

func TestEachCompoundNameIsSplit(t *testing.T) {
	tools := catalog()
	for _, name := range []string{"local_readfile", "remote_readfile"} {
		tools = append(tools, service.NewTool(service.Definition{Name: name}))
	}
	hits, _ := search.New(tools).Search("read", 0, nil)
	if want := []string{"readfile", "local_readfile", "remote_readfile"}; !slices.Equal(names(hits), want) {
		t.Errorf("got %v, want %v", names(hits), want)
	}
}
