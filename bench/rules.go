package main

import (
	"fmt"
	"strings"
)

// fortyRules are 20 call guardrails and 20 redactions, which every call meets and passes.
func fortyRules() string {
	var calls, results strings.Builder
	for i, word := range strings.Fields("reload reboot erase delete format debug commit clear telnet bash " +
		"configure install request zeroize shutdown copy write restart upgrade rollback") {
		rule := []string{`type: regex, match: '(?im)^\s*%s\b.*'`, "type: contains, match: %s", "type: equals, match: %s"}[i%3]
		fmt.Fprintf(&calls, "\n      - {field: %s, %s}", []string{"text", "'*'"}[i%2], fmt.Sprintf(rule, word))
	}
	for word := range strings.FieldsSeq("password secret community token psk md5 passphrase credential apikey bearer " +
		"cookie session private shadow keystring radius tacacs signature license pin") {
		fmt.Fprintf(&results, "\n      - {type: replace, match: '(?i)(\\b%s\\s*[=: ]\\s*)\\S+', replace: '\\1[X]'}", word)
	}
	return "  tools:\n    guardrails:" + calls.String() + "\n    result_guardrails:" + results.String()
}

// fiveConditions are all evaluated at every small call, as none of them holds.
const fiveConditions = `  tools:
    policy:
      - {when: '"interns" in user.groups && !tool.read_only', action: reject}
      - {when: '!args.?text.orValue("nonce").startsWith("nonce")', action: reject}
      - {when: 'now.getHours("Europe/Berlin") > 24', action: reject}
      - {when: 'has(user.claims.contractor) && args.text != ""', action: reject}
      - {task: echo, when: 'args.text.matches("^re(load|boot)")', action: reject}`
