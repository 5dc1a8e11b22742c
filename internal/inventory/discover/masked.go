package discover

import (
	"slices"
	"strings"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/base/secret"
)

// Masked joins the words of a command line, or gives one URL, with what is
// plainly a secret hidden. Settings stay, since they tell servers apart.
func Masked(words ...string) string { return strings.Join(maskedWords(words), " ") }

// HaveSecrets tells for each word whether [Masked] would hide some of it.
func HaveSecrets(words ...string) []bool {
	have := make([]bool, len(words))
	for i, word := range maskedWords(words) {
		have[i] = strings.Contains(word, secret.Hidden)
	}
	return have
}

func maskedWords(words []string) []string {
	masked := make([]string, len(words))
	for i, word := range words {
		before := words[max(i-1, 0)]
		switch name, value, isHeader := strings.Cut(word, ":"); {
		case i > 0 && isHeader && (before == "-H" || before == "--header"):
			masked[i] = name + ":" + hidden(value)
		case i > 0 && !strings.HasPrefix(word, "-") && (secret.IsSecretFlag(before) || before == "--key" || strings.EqualFold(before, "Bearer")):
			masked[i] = hidden(word)
		default:
			masked[i] = maskedWord(word)
		}
	}
	return masked
}

func maskedWord(word string) string {
	name, value, assigns := strings.Cut(word, "=")
	switch fields := strings.Fields(word); {
	case rawjson.IsObject([]byte(word)) && strings.Contains(word, `"`):
		return string(secret.JSON([]byte(word)))
	case assigns && !strings.ContainsAny(name, " :/?") && (secret.IsSecretName(name) || name == "--header"):
		return name + "=" + hidden(value)
	case len(fields) > 1: // a script, or a whole command line
		return Masked(fields...)
	}
	if strings.Contains(word, "://") {
		word = withoutUser(word)
	}
	// This also covers the settings in a database's connection string.
	var out strings.Builder
	for word != "" {
		end := strings.IndexAny(word+"&", "?&;/")
		piece := word[:end]
		if name, value, assigns := strings.Cut(piece, "="); assigns && (secret.IsSecretName(name) || name == "key" || looksRandom(value)) {
			end = strings.IndexAny(word+"&", "&;")
			piece = name + "=" + hidden(word[len(name)+1:max(end, len(name)+1)])
		} else if !assigns && looksRandom(piece) {
			piece = secret.Hidden
		}
		next := min(end+1, len(word))
		out.WriteString(piece + word[end:next])
		word = word[next:]
	}
	return out.String()
}

// hidden leaves a value that is only a variable, whose name helps and is no secret.
func hidden(value string) string {
	name, isVariable := strings.CutPrefix(strings.TrimPrefix(strings.TrimSpace(value), "Bearer "), "$")
	if value == "" || isVariable && strings.HasPrefix(name, "{") && strings.IndexByte(name, '}') == len(name)-1 && !strings.Contains(name, ":-") {
		return value
	}
	return secret.Hidden
}

// looksRandom recognises a generated key by a long run of letters and digits.
func looksRandom(text string) bool {
	const long = 20
	runs := strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return slices.ContainsFunc(runs, func(run string) bool {
		return len(run) >= long && strings.ContainsFunc(run, unicode.IsDigit) && strings.ContainsFunc(run, unicode.IsLetter)
	})
}

// withoutUser works on the text, since an address with variables does not parse.
// A token may stand in the user's place.
func withoutUser(address string) string {
	start := 0
	if i := strings.Index(address, "://"); i >= 0 {
		start = i + len("://")
	}
	host := address[start : start+strings.IndexAny(address[start:]+"/", "/?#")]
	if i := strings.LastIndexByte(host, '@'); i >= 0 {
		return address[:start] + secret.Hidden + address[start+i:]
	}
	return address
}
