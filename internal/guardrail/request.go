package guardrail

import (
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// JudgeRequest is [Judge] for all that a caller sends: its arguments and its
// answers. A resource's URI counts as the argument uri.
func JudgeRequest(rules []*CallRule, req *service.Request) (*CallRule, error) {
	whole, partial := inputs(req)
	for _, value := range whole {
		if broken, err := Judge(rules, value); broken != nil || err != nil {
			return broken, err
		}
	}
	for _, value := range partial {
		denials := slices.DeleteFunc(slices.Clone(rules), func(r *CallRule) bool { return r.Allow })
		if broken, err := Judge(denials, value); broken != nil || err != nil {
			return broken, err
		}
	}
	return nil, nil
}

// inputs splits a request into objects of arguments. Partial ones are
// half-typed or mixed with the protocol's words, so no allow rule fits them.
func inputs(req *service.Request) (whole, partial []json.RawMessage) {
	switch req.Method {
	case service.ReadResource, service.Subscribe:
		whole = append(whole, single("uri", rawjson.Quote(req.Name)))
		if decoded := DecodeURI(req.Name); decoded != req.Name {
			partial = append(partial, single("uri", rawjson.Quote(decoded)))
		}
	case service.Complete:
		params, _ := rawjson.Parse(req.Args)
		if argument := params.Object("argument"); argument.Get("value") != nil {
			partial = append(partial, single(argument.Text("name"), argument.Get("value")))
		}
		partial = append(partial, params.Object("context").Get("arguments"))
	default:
		whole = append(whole, req.Args)
	}
	for _, answer := range req.Answers {
		members, err := rawjson.Parse(answer.Value)
		if err != nil {
			partial = append(partial, single(answer.Name, answer.Value))
		}
		for _, m := range members {
			switch key := keyPath(m.Name)[0]; {
			case key == "content" && rawjson.IsObject(m.Value):
				whole = append(whole, m.Value)
			case key != "action":
				partial = append(partial, single(m.Name, m.Value))
			}
		}
	}
	return whole, partial
}

// DecodeURI reads a URI as lenient parsers do. They drop tabs and line ends,
// and a % that starts no escape does not keep them from decoding the others.
func DecodeURI(uri string) string {
	if !strings.ContainsAny(uri, "%\t\n\r") {
		return uri
	}
	var out strings.Builder
	for rest := strings.NewReplacer("\t", "", "\n", "", "\r", "").Replace(uri); rest != ""; rest = rest[1:] {
		c := rest[0]
		if c == '%' && len(rest) > 2 {
			if decoded, err := hex.DecodeString(rest[1:3]); err == nil {
				c, rest = decoded[0], rest[2:]
			}
		}
		out.WriteByte(c)
	}
	return out.String()
}

func single(name string, value json.RawMessage) json.RawMessage {
	return rawjson.Object{{Name: name, Value: value}}.JSON()
}
