package discover

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Every editor's spelling of a field is accepted from every source, because
// people paste entries from instructions that were meant for another.

// isOff reports whether an entry is disabled, or is part of its editor.
func isOff(n *node) bool {
	builtin := slices.Contains([]string{"builtin", "platform", "frontend", "inline_python", "sdk"}, n.field("type").text())
	extension := n.field("command", "url") == nil && (n.field("settings") != nil || n.field("source").text() == "extension")
	return n.field("disabled").is(true) || n.field("enabled").is(false) || builtin || extension
}

// fields reads typed values from an entry, and records the first fault.
type fields struct {
	*node
	err error
}

func (f *fields) fail(name, want string) {
	f.err = cmp.Or(f.err, fmt.Errorf("%s must be %s", name, want))
}

func (f *fields) word(names ...string) string {
	text, err := f.field(names...).scalar()
	if err != nil {
		f.fail(names[0], "text")
	}
	return strings.TrimSpace(text)
}

func (f *fields) list(name string) []string {
	n := f.field(name)
	if n != nil && !n.isArray() {
		f.fail(name, "a list")
	}
	var texts []string
	for _, element := range n.elements() {
		text, err := element.scalar()
		if err != nil {
			f.fail(name, "a list of text")
		}
		texts = append(texts, text)
	}
	return texts
}

func (f *fields) table(names ...string) map[string]string {
	n := f.field(names...)
	if n != nil && !n.isObject() && string(n.raw) != "[]" {
		f.fail(names[0], "an object of names and values")
	}
	table := map[string]string{}
	for _, m := range n.members() {
		if rawjson.IsNull(m.raw) {
			continue
		}
		text, err := m.scalar()
		if err != nil {
			f.fail(names[0]+"."+m.name, "text")
		}
		table[strings.TrimSpace(m.name)] = text
	}
	return table
}

// flatten lifts the fields that VS Code, Cline and Zed may nest.
func flatten(n *node) *node {
	for _, wrapper := range []string{"config", "transport", "command"} {
		inner := n.field(wrapper)
		if inner.field("command", "url", "path", "type") == nil {
			continue
		}
		rest := slices.DeleteFunc(slices.Clone(n.members()), func(m member) bool { return m.node == inner })
		n = inner.over(&node{raw: []byte("{}"), split: rest})
	}
	return n
}

// fill reads an entry's fields.
func (e *Entry) fill(n *node) error {
	if !n.isObject() {
		return errors.New("it must be an object with a command or a url")
	}
	if strings.TrimSpace(e.Name) == "" {
		return errors.New("it needs a name")
	}
	f := &fields{node: flatten(n)}
	for _, m := range f.members() {
		if m.repeated {
			return fmt.Errorf("%s is given more than once", m.name)
		}
	}
	s := &e.Written
	var err error
	if s.Transport, err = e.transport(f); err != nil {
		return err
	}
	s.Timeout = cmp.Or(duration(f.field("tool_timeout_sec"), time.Second), duration(f.field("timeout"), e.from.timeout))
	s.StartTimeout = cmp.Or(duration(f.field("startup_timeout_sec"), time.Second), duration(f.field("startup_timeout_ms"), time.Millisecond))
	for _, name := range []string{"includeTools", "excludeTools", "enabled_tools", "disabled_tools", "tools", "include_tags", "exclude_tags", "sandboxEnabled"} {
		if n := f.field(name); n.is(true) || len(n.elements()) > 0 && !n.has("*") || len(n.members()) > 0 {
			e.restriction = name
		}
	}
	s.Env = f.table("env", "envs", "environment")
	for _, v := range f.field("env_vars", "env_keys").elements() {
		e.passed = append(e.passed, cmp.Or(v.text(), v.field("name").text()))
	}
	if s.Transport == Stdio {
		e.fillProgram(f)
	} else {
		e.fillRemote(f)
	}
	return f.err
}

func duration(n *node, unit time.Duration) time.Duration {
	if number := n.number(); number > 0 {
		return time.Duration(min(number*float64(unit), 1<<62))
	}
	return 0
}

func (f *fields) command() *node { return f.field("command", "cmd", "path") }

func (f *fields) url() string { return f.word("url", "serverUrl", "uri") }

func (e *Entry) transport(f *fields) (Transport, error) {
	program, remote := f.command() != nil, f.url() != "" || f.word("httpUrl") != ""
	kind := f.word("type", "transport", "transportType")
	switch word := fold(kind); {
	case f.err != nil:
		return "", f.err
	case !program && !remote:
		return "", errors.New("it has neither a command nor a url" + misspelling(f.node))
	case program && remote && e.Source == "codex":
		return "", errors.New("it has both a command and a url")
	case program && (!remote || word == "" || word == "stdio" || word == "local"):
		return Stdio, nil
	case f.word("httpUrl") != "", word == "http", word == "streamablehttp", word == "streamable":
		return HTTP, nil
	case word == "sse":
		return SSE, nil
	case word == "stdio", word == "local":
		return "", fmt.Errorf("its type is %s, but it has no command", kind)
	case word == "", word == "remote", word == "url", e.Source == "vscode":
		return cmp.Or(e.from.untyped, TransportOf(f.url())), nil
	}
	return "", fmt.Errorf("type %q is not supported: use stdio, http or sse", kind)
}

func misspelling(n *node) string {
	for _, m := range n.members() {
		if meant := names.Closest(m.name, []string{"command", "url"}); meant != nil {
			return fmt.Sprintf(". Did you mean %q for %q?", meant[0], m.name)
		}
	}
	return ""
}

func (e *Entry) fillProgram(f *fields) {
	s := &e.Written
	if !f.command().isArray() {
		s.Command = f.word("command", "cmd", "path")
	} else if words := f.list("command"); len(words) > 0 {
		s.Command, s.Args = words[0], words[1:]
	}
	if s.Command == "" {
		f.fail("command", "the name of a program")
	}
	s.Args = append(s.Args, f.list("args")...)
	s.Cwd, e.envFile = f.word("cwd"), f.word("envFile")
}

func (e *Entry) fillRemote(f *fields) {
	s := &e.Written
	s.URL = cmp.Or(f.word("httpUrl"), f.url())
	if !strings.ContainsAny(s.URL, "${") && !isWebURL(s.URL) {
		f.fail("url", "an http:// or https:// address")
	}
	s.Headers, e.headerVars = f.table("headers", "http_headers"), f.table("env_http_headers")
	e.bearerVar, e.helper = f.word("bearer_token_env_var"), f.field("headersHelper") != nil
	switch auth := f.field("auth").text(); auth {
	case "", "oauth", "true":
	case "none", "false":
		s.OAuth.Off = true
	default:
		s.Headers["Authorization"] = Bearer(auth)
	}

	oauth := f.field("oauth", "auth")
	s.OAuth.Off = s.OAuth.Off || f.field("oauth").is(false)
	s.OAuth.ClientID, s.OAuth.ClientSecret = oauth.field("clientId").text(), oauth.field("clientSecret").text()
	s.OAuth.MetadataURL = oauth.field("authServerMetadataUrl").text()
	scopes := cmp.Or(oauth.field("scopes", "scope"), f.field("scopes"))
	for _, scope := range append(scopes.elements(), scopes) {
		s.OAuth.Scopes = append(s.OAuth.Scopes, strings.Fields(scope.text())...)
	}
	if port := oauth.field("callbackPort").text(); port != "" {
		s.OAuth.RedirectURI = "http://localhost:" + port + "/callback" // what Claude Code has its clients registered with
	}
	s.OAuth.RedirectURI = cmp.Or(oauth.field("redirectUri", "redirectUrl", "callbackUrl").text(), s.OAuth.RedirectURI)
}

func isWebURL(address string) bool {
	u, err := url.Parse(address)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}
