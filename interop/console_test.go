//go:build interop

package interop

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

const consoleInventory = `
services:
  everything: {command: mcp-server-everything}
  lab:
    tasks:
      repeat:
        description: 'Repeat a number. <img src=x onerror="document.title=1"><b>bold</b>'
        args:
          number: {type: integer}
        run: [printf, '{{"repeated": %s}}', "{number}"]
        read_only: true
      refuse: {run: ["false"]}
      pay:
        description: Pay someone.
        args:
          to: {type: string}
          cents: {type: integer}
        run: [echo, paid, "{cents}"]
      deploy:
        description: Run a script.
        args:
          script: {type: string}
          force: {type: boolean, default: true}
          dry_run: {type: boolean, default: false}
        run: [echo, "dry run is {dry_run}"]
gateway:
  auth: {tokens: true, admins: [leads]}
  tools:
    policy:
      - {service: lab, tasks: [pay], action: approve, approvers: [leads]}
      - {service: lab, tasks: [deploy], action: approve, approvers: [leads], preview: {dry_run: true}}
`

// unsafeInteger is the first integer that JavaScript's numbers round.
const unsafeInteger = "9007199254740993"

func TestConsole(t *testing.T) {
	dir := folder(t, consoleInventory)
	url := strings.TrimSuffix(serve(t, dir), "mcp")
	lee := strings.TrimSpace(run(t, dir, "toolfab", "token", "create", "lee", "--group", "leads"))
	ann := strings.TrimSpace(run(t, dir, "toolfab", "token", "create", "ann"))
	b := openTab(t, url)

	b.do(chromedp.SendKeys("#token", "wrong\r"))
	b.see("[role=alert]", "Not accepted")
	b.do(chromedp.KeyEvent(lee + "\r"))
	b.see("td", "everything")

	findAndCall(b)
	decideHeldCalls(b, url, ann)
	readLongScript(b, url, ann)

	b.press("Activity")
	b.see("tr", "Approved by lee")
	b.see("tr", "policy at inventory.yaml")
	b.do(chromedp.SendKeys(`[aria-label="Filter"]`, "denied by lee"))
	b.see("tbody tr:only-child", "Denied by lee")
	for loaded := range strings.SplitSeq(b.eval(`performance.getEntriesByType("resource").map((e) => e.name).concat(location.href).join(" ")`), " ") {
		if !strings.HasPrefix(loaded, url) || strings.Contains(loaded, lee) {
			t.Errorf("the console loaded %s", loaded)
		}
	}

	b.do(chromedp.Click(`[aria-label="Sign out"]`), chromedp.SendKeys("#token", ann+"\r"))
	b.see("main", "Activity is for admins")
}

func findAndCall(b tab) {
	b.do(chromedp.KeyEvent("/"), chromedp.KeyEvent("lab repe\r"))
	b.see(".description", `<img src=x onerror="document.title=1"><b>bold</b>`)
	if made := b.eval(`document.querySelectorAll("main img, main b").length`); made != "0" {
		b.t.Errorf("a description made %s elements", made)
	}
	b.press("Call tool")
	b.see("[role=alert]", "number is required")
	b.do(chromedp.KeyEvent(unsafeInteger + "\r"))
	b.see(".outcome", `"repeated": `+unsafeInteger)

	b.do(chromedp.Click("#search"), chromedp.Blur("#search"), chromedp.KeyEvent("/"), chromedp.KeyEvent("lab refuse\r"))
	b.see(".tool-head", "refuse")
	b.press("Call tool")
	b.see(".outcome", "Call id: ")

	b.do(chromedp.Click("#search"), chromedp.Blur("#search"), chromedp.KeyEvent("/"), chromedp.KeyEvent("tiny image\r"))
	b.see(".tool-head", "get-tiny-image")
	b.press("Call tool")
	b.do(chromedp.WaitVisible(".outcome img"))
	if width := b.eval(`document.querySelector(".outcome img").naturalWidth`); width == "0" {
		b.t.Error("the image was not decoded")
	}
}

func decideHeldCalls(b tab, url, token string) {
	b.press("Approvals")
	b.see("main", "Nothing awaits approval")
	for _, c := range []struct{ button, state, answer string }{
		{"Approve", "approved", "paid " + unsafeInteger},
		{"Deny", "denied", "lee denied approval"},
	} {
		answer := make(chan string, 1)
		go func() {
			answer <- postTask(b.t, url+"api/lab/pay", token, `{"to":"\u202e<i>b\u200bob\u0007","cents":`+unsafeInteger+"}")
		}()
		b.see(".request:not(.settled) pre", `"to": "U+202E<i>bU+200BobU+0007"`)
		b.see(".request:not(.settled) pre", `"cents": `+unsafeInteger)
		b.press(c.button)
		b.see(".request.settled [role=status]", c.state)
		if got := <-answer; !strings.Contains(got, c.answer) {
			b.t.Errorf("after %s the caller got %s", c.button, got)
		}
	}
}

func readLongScript(b tab, url, token string) {
	answer := make(chan string, 1)
	go func() {
		answer <- postTask(b.t, url+"api/lab/deploy", token, `{"script":"`+strings.Repeat(`echo \"step\"\n`, 2000)+`"}`)
	}()
	const card = ".request:not(.settled)"
	b.see(card+" .lines", "echo \\\"step\\\"\\n\necho")
	b.see(card+" .default", `"force": true`)
	b.see(card+" pre", "dry run is true")
	b.see(card, "scroll in the box")
	if fits := b.eval(`document.querySelector("` + card + `").offsetHeight < innerHeight`); fits != "true" {
		b.t.Error("the card is taller than the window")
	}
	b.press("Approve")
	if got := <-answer; !strings.Contains(got, "dry run is false") {
		b.t.Errorf("the caller got %s", got)
	}
}

// postTask returns the body of the answer, or else the error.
func postTask(t *testing.T, url, token, args string) string {
	req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, strings.NewReader(args))
	if err != nil {
		return err.Error()
	}
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body) // a short body fails the comparison
	return string(body)
}
