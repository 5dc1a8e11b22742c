// Package secret looks after credentials. It hides them in text that is shown or
// logged, by their look or by their known values, and refreshes stored tokens.
package secret

import (
	"encoding/json"
	"net/url"
	"slices"
	"strings"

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

// JSON hides the members with secret names, and applies [Text] to each string.
// What is not valid, or has a name twice, is hidden whole.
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
		for i, element := range elements {
			elements[i] = JSON(element)
		}
		return rawjson.Array(elements...)
	}
	if rawjson.IsObject(value) || !json.Valid(value) {
		return rawjson.Quote(Hidden)
	}
	if text, ok := rawjson.Unquote(value); ok {
		return rawjson.Quote(Text(text))
	}
	return value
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
