//go:build interop

package interop

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// A tab is a page of headless Chromium. An exception in it, or anything that
// its content policy has to block, fails the test.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, url string) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(need(t, "chromium")), chromedp.WindowSize(1280, 900))
	for _, flag := range []string{"disable-background-networking", "disable-component-update", "disable-sync", "disable-quic", "no-first-run"} {
		options = append(options, chromedp.Flag(flag, true))
	}
	options = append(options, chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stopBrowser := chromedp.NewExecAllocator(t.Context(), options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleException || m.Type == "error" && !strings.HasPrefix(m.Text, "Failed to load resource")) {
				t.Errorf("%s:%d: %s", m.URL, m.Line+1, m.Text)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		stopBrowser()
		listening.Wait()
	})
	b := tab{t, ctx}
	b.do(chromedp.Navigate(url))
	return b
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, 30*time.Second)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatalf("%v, on a page that reads:\n%s", err, b.eval("document.body.innerText"))
	}
}

func (b tab) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatal(err)
	}
	return value
}

// see waits until an element that a CSS selector picks shows a text.
func (b tab) see(selector, text string) {
	b.t.Helper()
	const shows = `(selector, text) => [...document.querySelectorAll(selector)].some((e) => e.innerText.includes(text))`
	if _, err := chromedp.Run(b.ctx, chromedp.PollFunction[bool](shows, chromedp.WithPollingArgs(selector, text))); err != nil {
		b.t.Fatalf("no %s shows %q (%v), on a page that reads:\n%s", selector, text, err, b.eval("document.body.innerText"))
	}
}

// press clicks the button or link whose text starts with a label.
func (b tab) press(label string) {
	b.t.Helper()
	b.do(chromedp.Click(`(//button[not(ancestor::fieldset[@disabled])] | //a)[starts-with(., "` + label + `")]`))
}
