// Package secret looks after credentials. It hides them in text that is shown or
// logged, by their look or by their known values, and refreshes stored tokens.
package secret

import (
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// Hidden stands in for a secret.
const Hidden = "***"

// IsSecretName reports whether a key's name suggests that its value is secret.
func IsSecretName(name string) bool {
	name = strings.ToLower(name)
	return slices.ContainsFunc([]string{"token", "secret", "pass", "pwd", "authorization", "bearer", "credential", "cookie"},
		func(word string) bool { return strings.Contains(name, word) }) ||
		strings.HasSuffix(name, "auth") || strings.HasSuffix(name, "key") && name != "key"
}

// IsSecretFlag reports whether the argument after this one is likely a secret.
func IsSecretFlag(arg string) bool {
	return strings.HasPrefix(arg, "-") && !strings.Contains(arg, "=") && (IsSecretName(arg) || arg == "-H" || arg == "--header")
}

// Text hides a URL's user, password and query, and the value in TOKEN=value.
func Text(text string) string {
	if name, _, ok := strings.Cut(text, "="); ok && !strings.ContainsAny(name, " /:") && IsSecretName(name) {
		return name + "=" + Hidden
	}
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok {
		return text
	}
	if i := strings.LastIndexByte(rest, '@'); i >= 0 && strings.Contains(rest[:i], "?") {
		rest = Hidden // the @ may end a password or stand in a query
	} else if i >= 0 {
		rest = Hidden + rest[i:]
	}
	if address, _, ok := strings.Cut(rest, "?"); ok {
		rest = address + "?" + Hidden
	}
	return scheme + "://" + rest
}

// JSON hides the members with secret names and the element after a secret flag.
// It looks for the same inside each string, and applies [Text] to it. What is
// not valid, or has a name twice, is hidden whole.
func JSON(value json.RawMessage) json.RawMessage {
	if members, err := rawjson.Parse(value); err == nil {
		for i, m := range members {
			members[i].Value = rawjson.Quote(Hidden)
			if !IsSecretName(m.Name) {
				members[i].Value = JSON(m.Value)
			}
		}
		return members.JSON()
	}
	if elements, err := rawjson.Elements(value); err == nil {
		afterFlag := false
		for i, element := range elements {
			elements[i] = rawjson.Quote(Hidden)
			if !afterFlag {
				elements[i] = JSON(element)
			}
			word, _ := rawjson.Unquote(element)
			afterFlag = IsSecretFlag(word) && !strings.Contains(word, " ")
		}
		return rawjson.Array(elements...)
	}
	if rawjson.IsObject(value) || !json.Valid(value) {
		return rawjson.Quote(Hidden)
	}
	if text, ok := rawjson.Unquote(value); ok {
		return rawjson.Quote(inString(text))
	}
	return value
}

// settings finds the name in --name value, name=value and "name": value, and values finds what follows it.
var (
	settings = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?:^|\s)(--?\w[\w.-]*)[ \t]+|([\w.-]+)=|["']([\w.-]+)["']\s*:\s*`)
	})
	values = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^(?:"(?:\\.|[^"\\])*"|'[^']*'|\S+)`) })
)

// inString hides the secrets in a string that may hold JSON, a command line or a form.
func inString(text string) string {
	if start := strings.TrimSpace(text); strings.IndexAny(start, `{["`) == 0 && json.Valid([]byte(start)) {
		if hidden := string(JSON([]byte(start))); strings.Contains(hidden, Hidden) {
			return hidden
		}
		return text
	}
	var out strings.Builder
	done := 0
	for _, m := range settings().FindAllStringSubmatchIndex(text, -1) {
		name := string(settings().ExpandString(nil, "$1$2$3", text, m))
		if m[1] < done || !IsSecretName(name) && !IsSecretFlag(name) {
			continue
		}
		if value := values().FindString(text[m[1]:]); value != "" {
			out.WriteString(text[done:m[1]] + Hidden)
			done = m[1] + len(value)
		}
	}
	return Text(out.String() + text[done:])
}

// QuerySecrets lists the values in a URL's query that may be credentials, both
// as written and decoded. A short one with a plain name is a setting.
func QuerySecrets(address string) (secrets []string) {
	const longSetting = 12
	_, query, _ := strings.Cut(address, "?")
	for pair := range strings.SplitSeq(query, "&") {
		if name, value, _ := strings.Cut(pair, "="); value != "" && (len(value) > longSetting || name == "key" || IsSecretName(name)) {
			secrets = append(secrets, value)
			if decoded, err := url.QueryUnescape(value); err == nil && decoded != value {
				secrets = append(secrets, decoded)
			}
		}
	}
	return secrets
}
