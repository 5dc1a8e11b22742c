package shell

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// A parser reads words into a command and its pipes, and knows what may come next.
type parser struct {
	stages []*command
	// pending is the option whose value comes next, or the toggle whose may.
	pending *node
	// names are the commands and keys that were read, spelt in full.
	names []string
}

func (p *parser) current() *command { return p.stages[len(p.stages)-1] }

func parse(ctx context.Context, root *node, words []word) (*parser, error) {
	p := &parser{stages: []*command{{node: root, options: map[string][]string{}}}}
	for _, w := range words {
		if err := p.read(ctx, w); err != nil {
			return nil, err
		}
	}
	return p, nil
}

func (p *parser) read(ctx context.Context, w word) error {
	c, pending := p.current(), p.pending
	if w.is("|") {
		err := p.complete(ctx)
		p.stages, p.pending = append(p.stages, &command{node: pipes()}), nil
		return err
	}
	p.pending = nil
	switch flag := strings.ToLower(w.text); {
	case pending != nil && pending.kind == option:
		c.options[pending.name] = append(c.options[pending.name], w.text)
		return nil
	case pending != nil && (flag == "true" || flag == "false"):
		c.options[pending.name] = []string{flag}
		return nil
	case c.operand != "":
		c.words = append(c.words, w.text)
		return nil
	}
	next, err := c.child(ctx, w.text)
	if err != nil {
		return err
	}
	p.names = append(p.names, next.name)
	switch next.kind {
	case keyword:
		c.node = next
	case toggle:
		c.options[next.name], p.pending = []string{"true"}, next
	default:
		p.pending = next
	}
	return nil
}

// complete says what is missing if the stage cannot end here.
func (p *parser) complete(ctx context.Context) error {
	switch c := p.current(); {
	case p.pending != nil && p.pending.kind == option:
		return fmt.Errorf("%s needs a value", p.pending.name)
	case c.run == nil && c.pipe == nil:
		return fmt.Errorf("the command is incomplete: expected %s", listNames(c.children(ctx)))
	case len(c.words) == 0 && strings.HasPrefix(c.operand, "<"):
		return fmt.Errorf("%s needs %s", c.name, c.operand)
	}
	return nil
}

// A choice is something that may be typed next.
type choice struct {
	text, help string
	// literal means that it is to be typed as it stands, and is no placeholder.
	literal bool
}

func (p *parser) choices(ctx context.Context, typed string) (choices []choice) {
	c := p.current()
	offer := func(n *node, placeholder string) {
		if n.values != nil {
			for _, value := range n.values(ctx, typed) {
				choices = append(choices, choice{text: value, literal: true})
			}
		}
		choices = append(choices, choice{text: placeholder, help: n.help})
	}
	switch {
	case p.pending != nil && p.pending.kind == option:
		offer(p.pending, "<"+p.pending.name+">")
	case c.operand != "":
		offer(c.node, c.operand)
	default:
		for _, n := range c.children(ctx) {
			if c.options[n.name] == nil {
				choices = append(choices, choice{n.name, n.help, true})
			}
		}
	}
	if typed == "" && p.complete(ctx) == nil {
		choices = append(choices, choice{text: "|", help: "Format or filter the output"}, choice{text: "<enter>", help: "Run the command"})
	}
	return slices.DeleteFunc(choices, func(c choice) bool { return c.literal && !strings.HasPrefix(c.text, typed) })
}

// suggestions lists what may stand at the end of a line, and the part of it that is typed.
func suggestions(ctx context.Context, root *node, line string) (choices []choice, typed word, err error) {
	words, unclosed := split(line)
	typed = word{start: len(line)}
	if last := len(words) - 1; last >= 0 && !words[last].is("|") && (unclosed != nil || strings.TrimRightFunc(line, unicode.IsSpace) == line) {
		words, typed = words[:last], words[last]
	}
	p, err := parse(ctx, root, words)
	if err != nil {
		return nil, typed, err
	}
	return p.choices(ctx, typed.text), typed, nil
}

// extend returns a line with as much added as all its completions share.
func extend(line string, typed word, choices []choice) string {
	choices = slices.DeleteFunc(slices.Clone(choices), func(c choice) bool {
		return !c.literal || strings.ContainsFunc(c.text, func(r rune) bool { return !unicode.IsPrint(r) })
	})
	if len(choices) == 0 {
		return line
	}
	shared := []rune(choices[0].text)
	for _, c := range choices {
		for !strings.HasPrefix(c.text, string(shared)) {
			shared = shared[:len(shared)-1]
		}
	}
	switch text := string(shared); {
	case len(choices) == 1 && !strings.HasSuffix(text, "."):
		return line[:typed.start] + quote(text) + " "
	case quote(text) == text:
		return line[:typed.start] + text
	}
	return line
}

// help lays out choices in two columns.
func help(choices []choice) string {
	const most = 200
	var out strings.Builder
	shown, width := choices[:min(len(choices), most)], 0
	for _, c := range shown {
		width = max(width, len(c.text))
	}
	for _, c := range shown {
		out.WriteString(strings.TrimRight(fmt.Sprintf("  %-*s  %s", width, c.text, c.help), " ") + "\n")
	}
	if len(choices) > most {
		fmt.Fprintf(&out, "  … and %d more: type the first letters\n", len(choices)-most)
	}
	return out.String()
}

// A word is a piece of a line.
type word struct {
	text  string
	start int // its offset in the line
	// plain means that it had no quotes, so that | and ? are syntax.
	plain bool
}

func (w word) is(syntax string) bool { return w.plain && w.text == syntax }

var errUnclosed = errors.New("a quote or a bracket is not closed")

// split cuts a line at spaces. A word that starts with a quote runs to the
// closing one, and one that starts with a bracket runs to the end of that JSON
// value. A backslash is an ordinary character, except that \" and \\ stand for
// " and \ between double quotes.
func split(line string) (words []word, err error) {
	for at := 0; ; {
		rest := strings.TrimLeftFunc(line[at:], unicode.IsSpace)
		if rest == "" {
			return words, err
		}
		w, length := word{start: len(line) - len(rest)}, 0
		switch rest[0] {
		case '"', '\'':
			w.text, length, err = quoted(rest)
		case '|':
			w.text, w.plain, length = "|", true, 1
		default:
			if rest[0] == '{' || rest[0] == '[' {
				length, err = bracketed(rest)
			}
			end := strings.IndexFunc(rest[length:], func(r rune) bool { return r == '|' || unicode.IsSpace(r) })
			length += end
			if end < 0 {
				length = len(rest)
			}
			w.text, w.plain = rest[:length], true
		}
		words, at = append(words, w), w.start+length
	}
}

func quoted(text string) (value string, length int, err error) {
	var out []byte
	for i := 1; i < len(text); i++ {
		switch {
		case text[i] == text[0]:
			return string(out), i + 1, nil
		case text[0] == '"' && (strings.HasPrefix(text[i:], `\"`) || strings.HasPrefix(text[i:], `\\`)):
			i++
		}
		out = append(out, text[i])
	}
	return string(out), len(text), errUnclosed
}

func bracketed(text string) (length int, err error) {
	for depth := 0; length < len(text); {
		width := 1
		switch text[length] {
		case '"':
			_, width, _ = quoted(text[length:])
		case '{', '[':
			depth++
		case '}', ']':
			depth--
		}
		length += width
		if depth == 0 {
			return length, nil
		}
	}
	return length, errUnclosed
}

// quote writes a value so that split reads it back as one word.
func quote(value string) string {
	if value != "" && value != "?" && !strings.ContainsAny(value, `"'|{[`) && !strings.ContainsFunc(value, unicode.IsSpace) {
		return value
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value) + `"`
}
