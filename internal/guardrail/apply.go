package guardrail

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A verdict is what the rules made of a message.
type verdict struct {
	message  rawjson.Object
	redacted []string // the names of the rules that rewrote it
	withheld *ResultRule
	keep     *ResultRule // a size limit that it exceeded, so it is stored for read_result
}

// A part is a member of a message, prepared for matching. Rules write it
// to two buffers in turn, so that many rules need no more memory than two.
type part struct {
	text           scannedText
	framed, exempt bool
	encoded        bool // it may hold base64
	latest, spare  []byte
	sieve          *sieve // may be nil
}

func (p *part) load(m rawjson.Member) {
	switch m.Name {
	case "isError", "ttlMs", "progress", "total", "maxTokens", "temperature":
		p.exempt = m.Value[0] != '"' && m.Value[0] != '{' && m.Value[0] != '['
	case "level", "cacheScope", "mode":
		p.exempt = len(m.Value) <= len(`"emergency"`)
	case "content", "contents", "messages", "completion", "requestedSchema":
		p.framed, p.encoded = true, bytes.Contains(m.Value, []byte(`"blob"`)) || bytes.Contains(m.Value, []byte(`"data"`))
	}
	if p.sieve != nil {
		p.text = p.sieve.digest(m.Value)
	} else {
		p.text.resetJSON(m.Value)
	}
}

// apply runs the rules in order over a result, or the params of a notice or question.
func (f *Filter) apply(message rawjson.Object) (v verdict, err error) {
	defer func() {
		if recover() != nil {
			err = errors.New("a fault in Toolfab stopped it")
		}
	}()
	v.message = message
	var parts []part
	var room scratch
	for _, rule := range f.Rules {
		if rule.Type == typeLimit {
			if over := v.message.Size() > rule.Limit; over && !rule.Keep {
				v.withheld = rule
				return v, nil
			} else if over && v.keep == nil {
				v.keep = rule
			}
			continue
		}
		if parts == nil {
			parts = make([]part, len(message))
			for i, m := range message {
				if len(m.Value) >= sieveFrom {
					parts[i].sieve = newSieve(f.Rules)
				}
				parts[i].load(m)
			}
		}
		switch matched, err := v.rewrite(rule, parts, &room); {
		case err != nil:
			return v, fmt.Errorf("%s: %w", rule.Name, err)
		case matched && rule.Type == typeWithhold:
			v.withheld = rule
			return v, nil
		case matched && f.MaxSize > 0 && v.message.Size() > f.MaxSize:
			return v, fmt.Errorf("%s made it larger than %d bytes (limits.result)", rule.Name, f.MaxSize)
		case matched:
			v.redacted = append(v.redacted, rule.Name)
		}
	}
	return v, nil
}

func (v *verdict) rewrite(rule *ResultRule, parts []part, room *scratch) (matched bool, err error) {
	for _, r := range rule.replacers {
		for i := range parts {
			p := &parts[i]
			if p.exempt || !p.encoded && !r.mayMatch(p.text) {
				continue
			}
			switch found, err := room.rewrite(&p.spare, r, v.message[i].Value, p.framed); {
			case err != nil:
				return false, fmt.Errorf("%s is not valid JSON", v.message[i].Name)
			case !found:
				continue
			case rule.Type == typeWithhold:
				return true, nil
			case !jsontext.Value(p.spare).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)):
				return false, fmt.Errorf("its replacement breaks the JSON of %s", v.message[i].Name)
			}
			v.message, matched = slices.Clone(v.message), true
			p.latest, p.spare = p.spare, p.latest
			v.message[i].Value = p.latest
			p.load(v.message[i])
		}
	}
	return matched, nil
}

// RedactValue applies the replace rules to any JSON value, such as arguments for a log.
func RedactValue(rules []*ResultRule, value json.RawMessage) (json.RawMessage, error) {
	f := Filter{Rules: slices.DeleteFunc(slices.Clone(rules), func(r *ResultRule) bool { return r.Type != typeReplace })}
	v, err := f.apply(rawjson.Object{{Name: "value", Value: value}})
	if err != nil {
		return nil, err
	}
	return v.message.Get("value"), nil
}

// Effect names what a rule alone would do to a message: redact, keep or
// withhold. It is "" if the message would pass as it is.
func (r *ResultRule) Effect(message rawjson.Object) string {
	switch v, err := (&Filter{Rules: []*ResultRule{r}}).apply(message); {
	case err != nil || v.withheld != nil:
		return "withhold"
	case v.keep != nil:
		return "keep"
	case len(v.redacted) > 0:
		return "redact"
	}
	return ""
}

// RedactText applies the replace and regex rules to text, such as a server's
// stderr. It returns a note in place of text that is withheld.
func RedactText(rules []*ResultRule, text string) string {
	f := Filter{Rules: slices.DeleteFunc(slices.Clone(rules), func(r *ResultRule) bool { return r.Type == typeLimit })}
	switch v, err := f.apply(rawjson.Object{{Name: "text", Value: rawjson.Quote(text)}}); {
	case err != nil:
		return "(withheld, because a result guardrail failed)"
	case v.withheld != nil:
		return "(withheld by a result guardrail)"
	default:
		return v.message.Text("text")
	}
}
