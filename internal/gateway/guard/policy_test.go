package guard

import (
	"encoding/json"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/inventory"
	"github.com/toolfab/toolfab/internal/service"
)

func TestDecide(t *testing.T) {
	catalog := &service.Catalog{
		Prompts:   []service.Item{{Name: "cfg__prompt_how", Tool: "cfg"}, {Name: "greet"}},
		Templates: []service.Item{{Name: "vault://{key}"}},
	}
	rules := []inventory.PolicyRule{
		{Scope: inventory.Scope{Users: []string{"*"}, Selector: inventory.Selector{Tasks: []string{"cfg"}}}, Action: inventory.Approve},
		{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{"file:///pub/*"}}}, Action: inventory.Allow},
		{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{"cfg", "file:///etc/*", "vault://{key}"}}}, Action: inventory.Reject},
	}
	for _, c := range []struct {
		user   string
		method service.Method
		name   string
		want   int
	}{
		{"alice", service.CallTool, "cfg", 1}, {"", service.CallTool, "cfg", 2}, {"", service.CallTool, "cli", 0},
		{"", service.GetPrompt, "cfg__prompt_how", 2}, {"", service.Complete, "cfg__prompt_how", 2}, {"", service.GetPrompt, "greet", 0},
		{"", service.ReadResource, "vault://a", 2}, {"", service.Subscribe, "FILE:///%65tc//x", 2},
		{"", service.ReadResource, "file:///pub/../etc/x", 2}, {"", service.ReadResource, "file:///pub/x", 0},
	} {
		if got := strictness(decide(rules, service.Caller{User: c.user}, locate(catalog, c.method, "net", c.name))); got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestAnEscapedQueryStillFitsItsTemplate(t *testing.T) {
	catalog := &service.Catalog{Templates: []service.Item{{Name: "find://in/{shelf}{?words}"}}}
	rules := []inventory.PolicyRule{{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{"find://in/{shelf}{?words}"}}}, Action: inventory.Allow}, {Action: inventory.Reject}}
	for _, words := range []string{"b%20c", "1..5%20c", "..%20c", "a%2F...%2Fb"} {
		if rule := decide(rules, service.Caller{}, locate(catalog, service.ReadResource, "s", "find://in/a?words="+words)); rule != &rules[0] {
			t.Errorf("%s: got %+v", words, rule)
		}
	}
}

func TestARenamedToolMeetsTheRulesOfBothNames(t *testing.T) {
	var remote service.Catalog // as it comes from another worker
	if err := json.Unmarshal(rawjson.Marshal(&service.Catalog{Tools: []*service.Tool{{Name: "tidy", Original: "deleteAll"}}}), &remote); err != nil {
		t.Fatal(err)
	}
	for pattern, rejected := range map[string]bool{"tidy": true, "delete*": true, "other": false} {
		rules := []inventory.PolicyRule{{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{pattern}}}, Action: inventory.Reject}}
		if rule := decide(rules, service.Caller{}, locate(&remote, service.CallTool, "api", "tidy")); (rule != nil) != rejected {
			t.Errorf("%s: got %v", pattern, rule)
		}
	}
}

func TestAURIWithOneReadingMayBeLong(t *testing.T) {
	if err := locate(new(service.Catalog), service.ReadResource, "s", "a://b/"+strings.Repeat("c", maxReadings)).Unclear; err != nil {
		t.Error(err)
	}
}

func TestLenientServersReadingsAreJudged(t *testing.T) {
	rules := []inventory.PolicyRule{{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{"file:///secret/*", "file:///key"}}}, Action: inventory.Reject}}
	for rest, rejected := range map[string]bool{
		"%73ecret/": true, "a/../secret/x/..": true, "%73ecret/%zz/../x": true, "sec\tret/x": true, "key/": true, "%73ecret": false, "100%": false,
		`a\b/../secret/x`: true, "a%2Fb/../secret/x": true, `a%5Cb\%2E.\secret\x`: true, "%73ecret//../x": true,
		"./secret/%2e%2e/../x": true, "a?/../secret/x": true, `a#%2F%2e.\secret/x`: true, "a/secret/x?b=..": false,
	} {
		if rule := decide(rules, service.Caller{}, locate(new(service.Catalog), service.ReadResource, "files", "file:///"+rest)); (rule != nil) != rejected {
			t.Errorf("%q: got %v", rest, rule)
		}
	}
}

// No spelling of a URI that a server would tidy into a rejected one gets past the rule.
func FuzzRespelledURI(f *testing.F) {
	for _, seed := range []string{"a/../secret/x", "%73ecret/x", `a\..\secret\x`, "./secret//x?q#f", "a%3f/../secret/x", "%73ecret/ ", `0\0/../secret/0`} {
		f.Add(seed)
	}
	rules := []inventory.PolicyRule{{Scope: inventory.Scope{Selector: inventory.Selector{Tasks: []string{"file:///secret/*"}}}, Action: inventory.Reject}}
	f.Fuzz(func(t *testing.T, rest string) {
		uri := "file:///" + rest
		files := []string{"/" + rest}
		if parsed, err := url.Parse(uri); err == nil {
			files = append(files, parsed.Path, strings.ReplaceAll(parsed.Path, `\`, "/"), new(url.URL).ResolveReference(parsed).Path)
		}
		if !slices.ContainsFunc(files, func(file string) bool { return strings.HasPrefix(path.Clean(file), "/secret/") }) {
			return
		}
		if decide(rules, service.Caller{}, locate(new(service.Catalog), service.ReadResource, "files", uri)) == nil {
			t.Errorf("%q passed", uri)
		}
	})
}

func decide(rules []inventory.PolicyRule, c service.Caller, t target) *inventory.PolicyRule {
	return decidePolicy(rules, &t, func(r *inventory.PolicyRule) bool { return r.Includes(c) })
}
