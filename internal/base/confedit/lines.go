package confedit

import "strings"

const blanks = " \t\r\n"

func lineStart(text string, at int) int { return strings.LastIndexByte(text[:at], '\n') + 1 }

// lineEnd is where the next line starts.
func lineEnd(text string, at int) int {
	if i := strings.IndexByte(text[at:], '\n'); i >= 0 {
		return at + i + 1
	}
	return len(text)
}

// indentAt is the indentation of the line that an offset is in.
func indentAt(text string, at int) string {
	line := text[lineStart(text, at):]
	return line[:len(line)-len(strings.TrimLeft(line, " \t"))]
}

// indented puts an indentation before each line that is not empty.
func indented(lines, indent string) string {
	var out strings.Builder
	for line := range strings.Lines(lines) {
		if line != "\n" {
			out.WriteString(indent)
		}
		out.WriteString(line)
	}
	return out.String()
}

func dedented(lines, indent string) string {
	var out strings.Builder
	for line := range strings.Lines(lines) {
		out.WriteString(strings.TrimPrefix(line, indent))
	}
	return out.String()
}

// insertLines inserts at the start of a line, or after a last line with no ending.
func insertLines(text string, at int, lines string) splice {
	if at > 0 && text[at-1] != '\n' {
		lines = "\n" + lines
	}
	return splice{at, at, strings.TrimSuffix(lines, "\n") + "\n"}
}

// trimLines moves the end of a range of lines back over those that skip accepts.
// The first line always stays.
func trimLines(text string, from, to int, skip func(line string) bool) int {
	for to > from {
		start := lineStart(text, to-1)
		if start <= from || !skip(strings.TrimRight(text[start:to], blanks)) {
			break
		}
		to = start
	}
	return to
}
