package textfile

import (
	"fmt"
	"strings"
)

// ParseEnv reads NAME=value lines. A value may be quoted, over several lines
// too. Its errors never quote the file, which is full of secrets.
func ParseEnv(path, text string) (map[string]string, error) {
	values := map[string]string{}
	for number := 1; text != ""; number++ {
		line, next, _ := strings.Cut(text, "\n")
		if trimmed := strings.TrimSpace(line); trimmed == "" || trimmed[0] == '#' {
			text = next
			continue
		}
		left, value, ok := strings.Cut(line, "=")
		name := strings.TrimSpace(strings.TrimPrefix(strings.TrimSpace(left), "export "))
		if !ok || name == "" || strings.ContainsAny(name, " \t") {
			return nil, fmt.Errorf("%s:%d: expected NAME=value", path, number)
		}
		if quoted := strings.TrimLeft(value, " \t"); quoted != "" && (quoted[0] == '"' || quoted[0] == '\'') {
			start := len(line) - len(quoted)
			var size int
			if values[name], size = unquote(text[start:]); size == 0 {
				return nil, fmt.Errorf("%s:%d: the quote is not closed", path, number)
			}
			number += strings.Count(text[start:start+size], "\n")
			_, text, _ = strings.Cut(text[start+size:], "\n")
			continue
		}
		value, _, _ = strings.Cut(value, " #")
		value, _, _ = strings.Cut(value, "\t#")
		values[name], text = strings.TrimSpace(value), next
	}
	return values, nil
}

// unquote reads the quoted value that starts text, and says how long it was.
func unquote(text string) (value string, size int) {
	var out strings.Builder
	for i := 1; i < len(text); i++ {
		c := text[i]
		if c == text[0] {
			return out.String(), i + 1
		}
		if c == '\\' && text[0] == '"' && i+1 < len(text) {
			if k := strings.IndexByte(`nrt"\$`, text[i+1]); k >= 0 {
				c = "\n\r\t\"\\$"[k]
				i++
			}
		}
		out.WriteByte(c)
	}
	return "", 0
}

// AppendEnv adds a variable to the bytes of a .env file, in that file's
// encoding and with its line ending.
func AppendEnv(data []byte, name, value string) []byte {
	text, ending := string(data), "\n"
	utf16 := UTF16(data)
	if utf16 != nil {
		text, _ = utf16.NewDecoder().String(text) // the caller has read it before
	}
	if strings.Contains(text, "\r\n") {
		ending = "\r\n"
	}
	if text != "" && !strings.HasSuffix(text, "\n") && !strings.HasSuffix(text, "\r") {
		text += ending
	}
	if strings.ContainsFunc(value, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"'\$#;&|<>()`, r) }) {
		value = `"` + strings.NewReplacer("\n", `\n`, "\r", `\r`, `"`, `\"`, `\`, `\\`, "$", `\$`).Replace(value) + `"`
	}
	text += name + "=" + value + ending
	if utf16 != nil {
		text, _ = utf16.NewEncoder().String(text)
	}
	return []byte(text)
}
