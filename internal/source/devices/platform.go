package devices

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
)

// A platform is what scrapligo's definition of a kind of device leaves out.
type platform struct {
	// definition is scrapligo's name for it, and templates is that of ntc-templates.
	definition, templates string
	aliases               []string

	// enter starts configuration mode, and is empty if cfg is not offered. leave ends it.
	enter string
	leave []string
	// configPrompt replaces scrapligo's pattern, where that misses a section's prompt.
	configPrompt string

	// The rest is for a candidate configuration. discard also ends configuration mode.
	diff, commit string
	discard      []string
	// stages is a pattern for the lines that can only edit the candidate.
	stages string
}

// sessionName stands, in enter, for a name that is new each time.
const sessionName = "{name}"

// hasSessions reports whether a candidate has a name, and so outlasts its connection.
func (p *platform) hasSessions() bool { return strings.Contains(p.enter, sessionName) }

// Configuration mode on EOS also takes commands, commit among them, in any
// abbreviation. So these are the first words, in full, of common statements.
const iosStatements = `(?:(?:no|default) +)?(?:interface|description|shutdown|mtu|speed|duplex|switchport|channel-group|bundle|encapsulation|` +
	`vlan|name|vrf|rd|route-target|ip|ipv4|ipv6|address-family|router|router-id|neighbor|remote-as|update-source|network|redistribute|` +
	`aggregate-address|area|passive-interface|maximum-paths|timers|bgp|cost|route-map|match|permit|deny|remark|seq|[0-9]+|hostname|domain|dns|` +
	`ntp|logging|snmp-server|username|tacacs-server|radius-server|spanning-tree|lldp|lacp|mlag|vxlan|vrrp|bfd|sflow|load-interval|` +
	`storm-control|service-policy|class-map|policy-map|class|set (?:local-preference|metric|community|as-path|ip|tag|weight))|exit`

func platforms() []platform {
	iosLike := func(definition, templates string, aliases ...string) platform {
		return platform{definition: definition, templates: templates, aliases: aliases, enter: "configure terminal", leave: []string{"end"}}
	}
	frr, aruba := iosLike("cumulus_vtysh", "frr"), iosLike("aruba_wlc", "aruba_os")
	aruba.configPrompt = `(?m)^\(.+\) [*^]*(?:\[.+\] )?\(.+\) ?#`
	frr.configPrompt = `(?m)^[\w.\-]+\([\w\-]+\)#`
	return []platform{
		iosLike("cisco_iosxe", "cisco_ios", "cisco_xe", "ios", "iosxe"),
		iosLike("cisco_nxos", "cisco_nxos", "nxos", "nxos_ssh"),
		aruba,
		iosLike("ruijie_rjos", "ruijie_os", "ruijie_rgos"),
		frr,
		{
			definition: "cisco_iosxr", templates: "cisco_xr", aliases: []string{"iosxr"}, enter: "configure terminal", leave: []string{"end"},
			diff: "show commit changes diff", commit: "commit", discard: []string{"abort"}, stages: iosStatements,
		},
		{
			definition: "arista_eos", templates: "arista_eos", aliases: []string{"eos"}, enter: "configure session " + sessionName,
			diff: "show session-config diffs", commit: "commit", discard: []string{"abort"}, stages: iosStatements,
		},
		{
			definition: "juniper_junos", templates: "juniper_junos", aliases: []string{"junos", "juniper"}, enter: "configure private",
			leave: []string{"exit configuration-mode"}, diff: "top\nshow | compare", commit: "commit", discard: []string{"top", "rollback 0", "exit configuration-mode"},
			stages: `set|delete|edit|activate|deactivate|insert|rename|annotate|(?:top|up) *$`,
		},
		{
			definition: "nokia_srl", templates: "nokia_srl", enter: "enter candidate private",
			diff: "diff /", commit: "commit now", discard: []string{"discard now"}, stages: `set|delete`,
		},
		{
			definition: "nokia_sros", templates: "alcatel_sros", enter: "edit-config exclusive", leave: []string{"quit-config"},
			configPrompt: `(?im)^[*!]*\(ex\)\[.*\]\n[abcd]:\S+@\S+#`,
			diff:         "exit all\ncompare", commit: "commit", discard: []string{"exit all", "discard", "quit-config"}, stages: `/configure`,
		},
		{
			definition: "vyatta_vyos", templates: "vyatta_vyos", aliases: []string{"vyos"}, enter: "configure", leave: []string{"exit"},
			diff: "top\ncompare", commit: "commit", discard: []string{"exit discard"}, stages: `set|delete`,
		},
		{definition: "hp_comware", templates: "hp_comware", enter: "system-view", leave: []string{"return"}},
		{definition: "huawei_vrp", templates: "huawei_vrp", aliases: []string{"huawei"}, enter: "system-view", leave: []string{"return"}},
		{definition: "paloalto_panos", templates: "paloalto_panos", aliases: []string{"panos"}},
		{definition: "ipinfusion_ocnos", templates: "ipinfusion_ocnos"},
		{definition: "nokia_sros_classic", templates: "alcatel_sros"},
	}
}

// A platformTable finds a platform by the name that scrapli, Netmiko or NAPALM has for it.
type platformTable map[string]*platform

func newPlatformTable() platformTable {
	table := platformTable{}
	for _, p := range platforms() {
		for _, name := range append([]string{p.definition, p.templates}, p.aliases...) {
			table[name] = &p
		}
	}
	return table
}

func (t platformTable) find(name string) (*platform, error) {
	if p := t[name]; p != nil {
		return p, nil
	}
	known := slices.Sorted(maps.Keys(t))
	return nil, fmt.Errorf("the platform %q is not known%s", name, cmp.Or(names.Hint(name, known), ": give one such as cisco_ios, arista_eos or juniper_junos"))
}

// unstageable returns the index of the first line that might do more than edit
// the candidate, or -1. A dry run, which nobody has approved, sends no such line.
func (p *platform) unstageable(lines []string) int {
	const plain = `(?:[^;|&<>$` + "`" + `"'\\]|"[^"|$` + "`" + `\\]*"|'[^'"|;\\]*')*`
	safe := regexp.MustCompile(`^(?:` + p.stages + `)(?: ` + plain + `)?$`)
	return slices.IndexFunc(lines, func(line string) bool { return !safe.MatchString(strings.TrimSpace(line)) })
}
