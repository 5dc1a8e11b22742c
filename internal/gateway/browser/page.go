package browser

import (
	"cmp"
	_ "embed"
	"fmt"
	"html/template"
	"net/http"
	"sync"
)

// A Page is plain HTML that needs no script. All its strings stay text.
type Page struct {
	// Status is 200 if zero.
	Status  int
	Title   string
	Text    string
	Facts   []Field
	Warning string
	Form    *Form
}

// A Field is a name and its value.
type Field struct{ Name, Value string }

// A Form is sent by POST.
type Form struct {
	Action string
	Hidden []Field
	// Secret, if set, labels a password box that is sent as "secret".
	Secret string
	// Agree labels the first button. Decline, if set, labels a second, which sends "decline".
	Agree, Decline string
}

// Problem is a page that says what went wrong.
func Problem(status int, format string, args ...any) Page {
	return Page{Status: status, Title: "That did not work", Text: fmt.Sprintf(format, args...)}
}

//go:embed page.html
var layoutText string

var layout = sync.OnceValue(func() *template.Template { return template.Must(template.New("").Parse(layoutText)) })

// Write answers a request with the page.
func (p Page) Write(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	// There is no form-action, as browsers apply it to the redirect that follows a form.
	header.Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; frame-ancestors 'none'")
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	w.WriteHeader(cmp.Or(p.Status, http.StatusOK))
	_ = layout().Execute(w, p) // it fails only if the browser has left
}

// Redirect sends the browser on, with a GET.
func Redirect(w http.ResponseWriter, address string) {
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Location", address)
	w.WriteHeader(http.StatusSeeOther)
}
