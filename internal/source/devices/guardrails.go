package devices

import (
	"regexp"
	"strings"
	"sync"

	"github.com/toolfab/toolfab/internal/guardrail"
	"github.com/toolfab/toolfab/internal/service"
)

// abbreviated makes a pattern for words and their abbreviations: rel.oad stands
// for rel, relo, reloa and reload.
func abbreviated(words string) string {
	var patterns []string
	for word := range strings.FieldsSeq(words) {
		stem, rest, _ := strings.Cut(word, ".")
		patterns = append(patterns, stem+optional(rest))
	}
	return "(?:" + strings.Join(patterns, "|") + ")"
}

// optional makes a pattern for any start of a text.
func optional(text string) string {
	var pattern strings.Builder
	for _, r := range text {
		pattern.WriteString("(?:" + regexp.QuoteMeta(string(r)))
	}
	return pattern.String() + strings.Repeat(")?", len([]rune(text)))
}

// commandGuardrails keep a caller to commands that read, and to those in allow.
// No list of dangerous commands is complete, least of all with aliases, so the
// last rule decides. The others say why, and hold for allow too.
func commandGuardrails(allow []string) []service.Guardrail {
	deny := func(what, advice, pattern string) service.Guardrail {
		return service.Guardrail{
			Field: "commands", Type: "regex", Match: []string{`(?i)(?:^|[;&]) *(?:(?:do|admin|sudo) +)*` + pattern + `(?:$|[ ;&|])`},
			Description: "No " + what, Message: "A guardrail rejected the command: no " + what + "." + advice,
		}
	}
	request := abbreviated("req.uest") + ` +(?:[a-z]+ +)?`
	verbs := []string{abbreviated("sh.ow disp.lay dis ping tracer.oute trace tracert dir info")}
	for _, words := range allow {
		verbs = append(verbs, strings.Join(strings.Fields(regexp.QuoteMeta(words)), " +"))
	}
	const (
		// A word has nothing that ends a command, redirects it or substitutes into it.
		letters = `[a-z0-9_.,:/@%=+*^~\[\]{}-]`
		word    = `(?:` + letters + `+|"(?:` + letters + `| )*")`
		// A $ at the end of a word substitutes nothing, and ends a pattern such as _65000$.
		argument = `(?:` + letters + `+\$?|"(?:` + letters + `| )*\$?")`
		// In a filter's pattern, | may stand between words in quotes or brackets.
		choice  = `(?:` + letters + `|\\[.a-z])+\$?(?:\|(?:` + letters + `|\\[.a-z])+\$?)*`
		pattern = `(?:` + word + `|` + letters + `*\(` + choice + `\)` + letters + `*|"` + choice + `"|(?:` + letters + `|\\[.a-z])+)\$?`
	)
	// On Junos, s is save, and compare also takes a file or a URL.
	filter := `(?:` + abbreviated("i.nclude e.xclude b.egin sec.tion cou.nt m.atch exc.ept fin.d last no-more nz json xml disp.lay") + `(?: +` + pattern + `)*|` +
		abbreviated("comp.are") + ` +` + abbreviated("roll.back") + ` +[0-9]+)`
	return []service.Guardrail{
		deny("reloading or shutting down", "", `(?:`+abbreviated("rel.oad reb.oot rest.art halt poweroff shutd.own")+`|`+request+abbreviated("reb.oot ha.lt pow.er-off rest.art shut.down")+`)`),
		deny("erasing", "", `(?:`+abbreviated("era.se del.ete form.at rmdir rm squeeze factory-reset")+`|`+abbreviated("wr.ite")+` +`+abbreviated("e.rase")+
			`|`+abbreviated("fi.le")+` +`+abbreviated("del.ete")+`|`+abbreviated("rese.t")+` +sa[a-z-]*|`+request+abbreviated("ze.roize")+`)`),
		deny("configuration mode", " Use cfg.", abbreviated("con.figure ed.it edit-config sy.stem-view enter")),
		deny("shells", "", `(?:`+abbreviated("ba.sh tcl.sh gue.stshell py.thon-shell python3 run shell ssh tel.net att.ach")+`|`+abbreviated("sta.rt")+`[ -]+`+abbreviated("s.hell")+`)`),
		deny("listing of SNMP communities", " They could not be redacted.", abbreviated("sh.ow dis.play")+` +snm[a-z-]*(?: +v2-mib)? +`+abbreviated("com.munity ho.st gr.oup")),
		deny("listing of pre-shared keys", " They could not be redacted.", abbreviated("sh.ow")+` +`+abbreviated("cr.ypto")+` +`+abbreviated("is.akmp")+` +`+abbreviated("k.ey")),
		{
			Field: "commands", Type: "regex", Allow: true,
			Match:       []string{`(?i)^ *(?:(?:` + strings.Join(verbs, "|") + `)(?: +` + argument + `)*(?: *\| *` + filter + `)*)? *$`},
			Description: "Only commands that read, and filters that write nothing",
			Message: "A guardrail rejected the command: send show, display, ping, traceroute, dir or info, with no ; & < > ? ' or `, and $ only at the end of a word. " +
				"A pipe may lead to a filter such as include, exclude, begin, section or match. Write alternatives as (up|down).",
		},
	}
}

// redactions hide the passwords, keys and SNMP communities in a configuration.
func redactions() []service.ResultGuardrail {
	const (
		gap   = `[ \t]+`
		value = `(?:"[^"\n]*"|[^ \t\n]+)`
		// kinds may stand between a keyword and its value, and are kept.
		kinds = `(?:(?:[0-9]{1,3}|level|type|value|md5|(?:hmac-)?sha[0-9-]*|aes[0-9-]*|3?des(?:56)?|ascii(?:-text)?|hex(?:adecimal)?|local|remote|` +
			`(?:irreversible-)?cipher|simple|plain|hash|encrypted|clear|(?:-- )?text|key|address [^ \n]+(?: [0-9.]+)?)` + gap + `)*`
		keyword = `(?:[a-z-]*(?:password|secret)|passwd|passphrase|phash|key-string|key-hash|wpa-psk|` +
			`(?:pre-?shared|shared|authentication|auth|privacy|encryption|message-digest|server|private|set)-key)`
	)
	rule := func(what string, patterns ...string) service.ResultGuardrail {
		for i := range patterns {
			patterns[i] = "(?im)" + patterns[i]
		}
		return service.ResultGuardrail{Type: "replace", Match: patterns, Replace: `\1REDACTED`, Description: "Redacts " + what}
	}
	return []service.ResultGuardrail{
		rule("private keys and password hashes",
			`(-----BEGIN [A-Z ]*PRIVATE KEY-----)[^-]*(?:-[^-]+)*`,
			`((?:^|[ \t">]))\$[0-9][a-z]?\$[^ \t\n"<;]+`),
		rule("passwords and keys",
			`(\b(?:password|secret|key-string|key)`+gap+`0`+gap+`)[^\n]+`,
			`(\b`+keyword+gap+kinds+`)`+value,
			`(\b(?:tacacs|radius|server|server-private|isakmp|authentication|client|pac)\b[^\n:]*? key`+gap+kinds+`)`+value,
			`(^[+-]?`+gap+`key`+gap+kinds+`)(?:"[^"\n]*"|[0-9]*[^ \t\n0-9][^ \t\n]*|[0-9]{4,})`,
			`(\b(?:auth|priv|authentication-mode|privacy-mode)`+gap+`(?:md5|sha[0-9-]*|aes[0-9-]*|3?des(?:56)?)`+gap+kinds+`)`+value,
			`(\bsnmp-server user [^\n]* priv`+gap+kinds+`)`+value,
			`(\b(?:standby|vrrp|nhrp)(?: [0-9]+)?(?: peer)? authentication`+gap+kinds+`(?:key-string`+gap+kinds+`)?)`+value,
			`(\bipsec spi [0-9]+`+gap+`)(?:esp|md5|sha)[^\n]*`,
			`(<`+keyword+`>)[^<]+`,
			`("`+keyword+`" ?: ?")[^"\n]+`),
		{
			Type: "replace", Match: []string{`(://[^ \t\n:/@"]*:)[^ \t\n/"]+@`}, Replace: `\1REDACTED@`,
			Description: "Redacts passwords in URLs",
		},
		rule("SNMP communities",
			`(\bsnmp(?:-server|-agent)?`+gap+`community`+gap+`(?:(?:read|write)`+gap+`)?`+kinds+`)`+value,
			`(\bsnmp-server host`+gap+`[^ \n]+`+gap+`(?:(?:traps|informs|version (?:1|2c|3)|(?:use-)?vrf [^ \n]+|noauth|auth|priv|clear|encrypted)`+gap+`)*)`+value,
			`(^[+-]?[ \t]*community`+gap+`)(?:"[^"\n]*"|[^ \t\n;]+)(?: \{|;)$`,
			`(\bcommunity(?:[ -](?:name|string|index|securityname))(?: ?:)?`+gap+`)`+value,
			`(<community>[ \t\n]*<name>)[^<]+`,
			`("community" ?: ?\[[ \t\n]*\{[ \t\n]*"name" ?: ?")[^"\n]+`),
	}
}

// newRedactor returns a function that applies the redactions. It compiles them at its first use.
func newRedactor() func(text string) string {
	compiled := sync.OnceValue(func() (rules []*guardrail.ResultRule) {
		for _, redaction := range redactions() {
			rule, err := guardrail.CompileResult(redaction.Description, redaction)
			if err != nil {
				panic(err) // they are constants
			}
			rules = append(rules, rule)
		}
		return rules
	})
	return func(text string) string { return guardrail.RedactText(compiled(), text) }
}
