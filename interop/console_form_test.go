//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

var formSchemas = map[string]string{
	"issue": `{"type":"object","required":["title"],"properties":{
		"title":{"type":"string","description":"One line that says what is wrong."},
		"any":{},
		"either":{"anyOf":[{"type":"string"},{"type":"integer"},{"type":"object"}]},
		"tags":{"type":"array","items":{"type":"string"},"default":["a","b"]},
		"ids":{"type":"array","items":{"type":"integer"}},
		"owner":{"$ref":"#/$defs/owner"}},
		"$defs":{"owner":{"type":"object","required":["login"],"properties":{"login":{"type":"string"},"boss":{"$ref":"#/$defs/owner"}}}}}`,
	"triage": `{"type":"object","required":["state","parent","watchers"],"properties":{
		"state":{"enum":["open","closed"],"default":"open"},
		"parent":{"anyOf":[{"type":"integer"},{"type":"null"}]},
		"watchers":{"type":"array","items":{"type":"string"}},
		"labels":{"type":"array","items":{"enum":["bug","docs","help wanted",` + unsafeInteger + `]}}}}`,
	"pay": `{"type":"object","properties":{"note":{"type":"string"}},"oneOf":[
		{"required":["by","card"],"properties":{"by":{"const":"card"},"card":{"type":"string"}}},
		{"required":["by","account"],"properties":{"by":{"const":"bank"},"account":{"type":"integer"}}}]}`,
}

// formAnswer is JSON that parsing would reorder, shorten and round.
const formAnswer = `{"z":1.0,  "2":` + unsafeInteger + `,"z":[]}`

// A formLab is a console in front of a server that records the arguments it gets.
type formLab struct {
	tab
	server   *mcp.Server
	received chan string
}

func newFormLab(t *testing.T) formLab {
	f := formLab{server: mcp.NewServer(&mcp.Implementation{Name: "lab"}, nil), received: make(chan string, 100)}
	for name, schema := range formSchemas {
		f.offer(name, "", schema)
	}
	upstream := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return f.server }, nil))
	t.Cleanup(upstream.Close)
	f.tab = openTab(t, strings.TrimSuffix(serve(t, folder(t, "services: {lab: {url: '"+upstream.URL+"'}}")), "mcp")+"#/tools?service=lab")
	return f
}

func (f formLab) offer(name, description, schema string) {
	f.server.AddTool(&mcp.Tool{Name: name, Description: description, InputSchema: json.RawMessage(schema)},
		func(_ context.Context, req *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			f.received <- string(req.Params.Arguments)
			return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: formAnswer}}}, nil
		})
}

func (f formLab) open(task string) {
	f.t.Helper()
	f.see(".tool-row", task)
	f.press("lab / " + task)
	f.see(".tool-head", task)
}

// enter pastes text over what a control holds.
func (f formLab) enter(selector, text string) {
	f.t.Helper()
	f.eval(fmt.Sprintf(`(document.querySelector(%q).focus(), document.activeElement.select(), document.execCommand("insertText", false, %q))`, selector, text))
}

// choose picks the option with a label.
func (f formLab) choose(selector, label string) {
	f.t.Helper()
	f.eval(fmt.Sprintf(`((s) => ([...s.options].find((o) => o.text === %q).selected = true,
		["input", "change"].map((name) => s.dispatchEvent(new Event(name, {bubbles: true})))))(document.querySelector(%q))`, label, selector))
}

func typeOf(name string) string { return `[aria-label="Type of ` + name + `"]` }

// got checks the next call that reached the server, and waits until its result is shown.
func (f formLab) got(want string) {
	f.t.Helper()
	select {
	case args := <-f.received:
		if args != want {
			f.t.Errorf("the server got\n%s, want\n%s", args, want)
		}
	case <-time.After(30 * time.Second):
		f.t.Fatalf("the server did not get %s, from a page that reads:\n%s", want, f.eval("document.body.innerText"))
	}
	f.see(".trial > [role=status] .badge", "ok")
}

func (f formLab) calls(want string) {
	f.t.Helper()
	f.do(chromedp.Focus(".trial .primary"), chromedp.KeyEvent("\r"))
	f.got(want)
}

func TestConsoleForm(t *testing.T) {
	f := newFormLab(t)
	f.sendsWhatIsTyped()
	f.followsTheJSONView()
	f.showsAndCopiesTheOriginal()
	f.offersEmptyValuesAndChoices()
	f.offersVariants()
	f.refreshesAndKeepsTheFocus()
	if len(f.received) > 0 {
		t.Errorf("a call too many: %s", <-f.received)
	}
}

func (f formLab) sendsWhatIsTyped() {
	f.open("issue")
	f.do(chromedp.Focus("[name=title]"), chromedp.KeyEvent("a\tb\r"))
	f.got(`{"title":"a","any":"b"}`)
	for _, typed := range []string{"[Bug] Crash on start", `"Quoted"`, "404 ", `{"a": 1}`, "[1]", "null"} {
		f.enter("[name=any]", typed)
		f.enter("[name=either]", typed)
		f.calls(fmt.Sprintf(`{"title":"a","any":%q,"either":%[1]q}`, typed))
	}

	f.enter("[name=any]", `{"b":1.0,"2":`+unsafeInteger+`}`)
	f.choose(typeOf("any"), "JSON")
	f.enter("[name=either]", unsafeInteger)
	f.do(chromedp.KeyEvent("\t", chromedp.KeyModifiers(kb.ModifierShift)), chromedp.KeyEvent(kb.ArrowDown))
	f.enter("[name=title]", "one")
	f.do(chromedp.KeyEvent("\r", chromedp.KeyModifiers(kb.ModifierShift)), chromedp.KeyEvent("two\rthree"))
	f.enter("[name=tags]", strings.TrimPrefix(f.eval(`document.querySelector("[name=tags]").placeholder`), "Default:"))
	f.enter("[name=ids]", "[1, "+unsafeInteger+"]")
	f.calls(`{"title":"one\ntwo\nthree","any":{"b":1.0,"2":` + unsafeInteger + `},"either":` + unsafeInteger + `,"tags":["a","b"],"ids":[1,` + unsafeInteger + `]}`)
}

func (f formLab) followsTheJSONView() {
	const view = `[aria-label="Arguments as JSON"]`
	f.press("JSON")
	for broken, complaint := range map[string]string{`{"title":`: "not a JSON object", `{"title":"a","title":"b"}`: "given twice"} {
		f.enter(view, broken)
		f.press("Form")
		f.see("[role=alert]", complaint)
	}
	const rest = `"any":"","either":"7","tags":["","x\r\ny"],"owner":{"login":"ann","boss":{"login":"lee"},"age":1e3},"extra":` + unsafeInteger + "}"
	f.enter(view, `{"title":"edited",`+rest)
	f.press("Form")
	f.do(chromedp.Focus("[name=title]"), chromedp.KeyEvent(kb.End+" twice\r"))
	f.got(`{"title":"edited twice",` + rest)
}

func (f formLab) showsAndCopiesTheOriginal() {
	f.see(".outcome pre", "{\n  \"z\": 1.0,\n  \"2\": "+unsafeInteger+",\n  \"z\": []\n}")
	f.eval("delete Navigator.prototype.clipboard") // as on plain HTTP
	f.press("Original")
	f.see(".outcome pre", formAnswer)
	f.eval(`addEventListener("copy", (event) => (window.copied = event.clipboardData.getData("text/plain")))`)
	f.do(chromedp.Click(".outcome .block button"))
	f.see(".outcome button:focus", "Copied")
	if copied := f.eval("window.copied"); copied != formAnswer {
		f.t.Errorf("Copy gave %s", copied)
	}
}

func (f formLab) offersEmptyValuesAndChoices() {
	f.open("triage")
	f.press("Call tool")
	f.see("[role=alert]", "parent is required. To send null")
	f.choose(typeOf("parent"), "null")
	f.choose(typeOf("watchers"), "empty list")
	f.do(chromedp.Focus(".checks input"), chromedp.KeyEvent(" "+strings.Repeat(kb.ArrowRight, 3)+" "))
	const want = `{"state":"open","parent":null,"watchers":[],"labels":["bug",` + unsafeInteger + `]}`
	f.press("Call tool")
	f.got(want)

	// The second click of a double click comes after a quick tool has answered.
	var x, y float64
	at := f.eval(`((b) => (b.scrollIntoView(), b = b.getBoundingClientRect(), b.x + 9 + " " + (b.y + 9)))(document.querySelector(".trial .primary"))`)
	if _, err := fmt.Sscan(at, &x, &y); err != nil {
		f.t.Fatal(err)
	}
	f.do(chromedp.MouseClickXY(x, y, chromedp.ClickCount(2))) // a call would be what the next check gets
}

func (f formLab) offersVariants() {
	f.open("pay")
	f.enter("[name=note]", "rent")
	f.enter("[name=card]", "0042")
	f.calls(`{"note":"rent","by":"card","card":"0042"}`)
	f.choose(".variant", "by: bank")
	f.enter("[name=account]", unsafeInteger)
	f.calls(`{"note":"rent","by":"bank","account":` + unsafeInteger + "}")
	f.press("JSON")
	f.enter(`[aria-label="Arguments as JSON"]`, `{"by":"card","card":"7"}`)
	f.press("Form")
	f.see(".caption", "card")
	f.calls(`{"by":"card","card":"7"}`)
}

func (f formLab) refreshesAndKeepsTheFocus() {
	f.do(chromedp.KeyEvent(kb.Escape))
	f.offer("added", "", `{"type":"object"}`)
	f.offer("pay", "Pays at once.", formSchemas["pay"])
	f.see(".tool-row", "added")
	f.see(".tool-row:focus", "Pays at once.")
	f.see(".notice", "This tool has changed")

	f.do(chromedp.EmulateViewport(500, 800))
	f.press("← All tools")
	f.see(".tool-row:focus", "pay")

	f.press("Overview")
	f.see("td a", "lab")
	f.press("lab")
	f.see(".tool-row", "pay")
	f.eval("history.back()")
	f.see("td a:focus", "lab")
}
