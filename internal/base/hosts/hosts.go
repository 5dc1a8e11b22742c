// Package hosts selects network devices by NorFab's filters. It is pure, so a
// gateway and a worker that have the same hosts select the same ones.
package hosts

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/toolfab/toolfab/internal/base/names"
	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A Host is what filters read of a device. It holds no credential.
type Host struct {
	Name     string `json:"name"`
	Hostname string `json:"hostname,omitempty"`
	Platform string `json:"platform,omitempty"`
	// Groups are its own groups, and theirs in turn.
	Groups []string `json:"groups,omitempty"`
	// Address is the host and port that are dialled. It tells devices of one name apart.
	Address string `json:"address,omitempty"`
}

// A Filter selects the hosts that pass all of its tests. The zero value selects every host.
type Filter struct {
	tests  []func(Host) bool
	negate bool
	given  []string // as the caller wrote them, for messages
	named  []mention
}

// A mention is a host or a group that a filter names outright.
type mention struct{ param, name string }

// A Param is one of the arguments that make a filter, other than FN. It takes a
// string or a list of strings, and a host passes if it matches any of them.
type Param struct {
	Name, Description string
	compile           func(pattern string) (func(Host) bool, error)
}

// Params lists the filters that take patterns.
func Params() []Param {
	return []Param{
		{"FB", "Hosts whose name matches a glob", glob(func(h Host) string { return h.Name })},
		{"FC", "Hosts whose name contains a text", plain(func(h Host, p string) bool { return strings.Contains(h.Name, p) })},
		{"FR", "Hosts whose name contains a match of a regular expression", search},
		{"FL", "Hosts by name", plain(func(h Host, p string) bool { return h.Name == p || p == "_all_" })},
		{"FG", "Hosts in a group", plain(func(h Host, p string) bool { return slices.Contains(h.Groups, p) })},
		{"FM", "Hosts whose platform matches a glob", glob(func(h Host) string { return h.Platform })},
		{"FH", "Hosts whose address matches a glob", glob(func(h Host) string { return h.Hostname })},
		{"FP", "Hosts whose IP address is in a prefix", within},
		{"FX", "Leaves out hosts whose name matches a glob", glob(func(h Host) string { return h.Name })},
	}
}

func plain(match func(Host, string) bool) func(string) (func(Host) bool, error) {
	return func(pattern string) (func(Host) bool, error) {
		return func(h Host) bool { return match(h, pattern) }, nil
	}
}

func glob(field func(Host) string) func(string) (func(Host) bool, error) {
	return plain(func(h Host, pattern string) bool { return names.Match(pattern, field(h)) })
}

func search(pattern string) (func(Host) bool, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w (the syntax is RE2's)", err)
	}
	return func(h Host) bool { return re.MatchString(h.Name) }, nil
}

// within resolves no name: sites would get different answers.
func within(pattern string) (func(Host) bool, error) {
	prefix, err := netip.ParsePrefix(pattern)
	if err != nil {
		address, err := netip.ParseAddr(pattern)
		if err != nil {
			return nil, fmt.Errorf("%q is no IP prefix: write one such as 192.0.2.0/24", pattern)
		}
		prefix = netip.PrefixFrom(address, address.BitLen())
	}
	return func(h Host) bool {
		address, err := netip.ParseAddr(h.Hostname)
		return err == nil && prefix.Contains(address.WithZone(""))
	}, nil
}

// ParseFilter reads the filters among a call's arguments, and ignores the rest.
// Null is the same as no filter. An error names the filter.
func ParseFilter(args json.RawMessage) (Filter, error) {
	var f Filter
	if rawjson.IsNull(args) {
		return f, nil
	}
	given, err := rawjson.Parse(args)
	if err != nil {
		return f, fmt.Errorf("the arguments: %w", err)
	}
	for _, param := range Params() {
		value := given.Get(param.Name)
		if rawjson.IsNull(value) {
			continue
		}
		if err := f.add(param, value); err != nil {
			return Filter{}, fmt.Errorf("%s: %w", param.Name, err)
		}
	}
	switch value := given.Get("FN"); {
	case string(value) == "true":
		f.negate, f.given = true, append(f.given, "FN=true")
	case !rawjson.IsNull(value) && string(value) != "false":
		return Filter{}, errors.New("FN: give true or false")
	}
	return f, nil
}

// OnlyAmong reports whether a call's filters could select no host but the named
// ones, whatever hosts there are: FL lists only these.
func OnlyAmong(args json.RawMessage, names []string) bool {
	given, _ := rawjson.Parse(args)
	listed, err := Param{Name: "FL"}.patterns(given.Get("FL"))
	return err == nil && !given.True("FN") && !slices.ContainsFunc(listed, func(name string) bool { return !slices.Contains(names, name) })
}

func (p Param) patterns(value json.RawMessage) (patterns []string, err error) {
	if text, ok := rawjson.Unquote(value); ok && p.Name == "FR" {
		patterns = []string{text} // a comma is part of its syntax
	} else if ok {
		for part := range strings.SplitSeq(text, ",") {
			patterns = append(patterns, strings.TrimSpace(part))
		}
	} else if json.Unmarshal(value, &patterns) != nil {
		return nil, errors.New("give a string or a list of strings")
	}
	// An empty pattern would select every host, or none, by accident.
	if patterns = slices.DeleteFunc(patterns, func(s string) bool { return s == "" }); len(patterns) == 0 {
		return nil, errors.New("it is empty: give a pattern, or leave it out")
	}
	return patterns, nil
}

func (f *Filter) add(p Param, value json.RawMessage) error {
	patterns, err := p.patterns(value)
	if err != nil {
		return err
	}
	matches := make([]func(Host) bool, len(patterns))
	for i, pattern := range patterns {
		if matches[i], err = p.compile(pattern); err != nil {
			return err
		}
		if p.Name == "FL" && pattern != "_all_" || p.Name == "FG" || p.Name == "FX" && !strings.ContainsAny(pattern, "*?[") {
			f.named = append(f.named, mention{p.Name, pattern})
		}
	}
	f.given = append(f.given, p.Name+"="+string(value))
	f.tests = append(f.tests, func(h Host) bool {
		return slices.ContainsFunc(matches, func(match func(Host) bool) bool { return match(h) }) != (p.Name == "FX")
	})
	return nil
}

// Empty reports whether the caller gave no filter, other than FN.
func (f Filter) Empty() bool { return len(f.tests) == 0 }

// Match reports whether the filter selects a host. No other host has a say.
func (f Filter) Match(h Host) bool {
	return slices.ContainsFunc(f.tests, func(test func(Host) bool) bool { return !test(h) }) == f.negate
}

// Select returns the names of the hosts that match, sorted, each once. To
// select none is an error, and so is to name a host or a group that is not there.
func (f Filter) Select(hosts []Host) ([]string, error) {
	var selected []string
	for _, h := range hosts {
		if f.Match(h) {
			selected = append(selected, h.Name)
		}
	}
	if len(hosts) == 0 {
		return nil, errors.New("the service has no hosts: add them to its hosts file")
	}
	if err := f.checkNames(hosts); err != nil {
		return nil, err
	}
	if selected == nil {
		return nil, fmt.Errorf("no host matches %s: get_nornir_hosts lists the hosts", strings.Join(f.given, " "))
	}
	slices.Sort(selected)
	return slices.Compact(selected), nil
}

// checkNames catches a mistyped name, which would leave a device out of a change
// or, with FX or FN, bring in the one that was to be spared.
func (f Filter) checkNames(hosts []Host) error {
	const shown = 10
	if f.named == nil {
		return nil
	}
	hostNames, groups := map[string]bool{}, map[string]bool{}
	for _, h := range hosts {
		hostNames[h.Name] = true
		for _, group := range h.Groups {
			groups[group] = true
		}
	}
	var unknown []string
	hint := ""
	for _, m := range f.named {
		known := hostNames
		if m.param == "FG" {
			known = groups
		}
		if known[m.name] {
			continue
		}
		if unknown == nil {
			hint = names.Hint(m.name, slices.Sorted(maps.Keys(known)))
		}
		unknown = append(unknown, fmt.Sprintf("%s=%q", m.param, m.name))
	}
	if unknown == nil {
		return nil
	}
	if more := len(unknown) - shown; more > 0 {
		unknown = append(unknown[:shown], fmt.Sprintf("and %d more", more))
	}
	return fmt.Errorf("no host matches %s%s", strings.Join(unknown, ", "), cmp.Or(hint, ": get_nornir_hosts lists the hosts"))
}

// Identify describes the devices that some names stand for. The result changes if
// a name comes to mean another device, or none.
func Identify(hosts []Host, names []string) []string {
	wanted := make(map[string]bool, len(names))
	for _, name := range names {
		wanted[name] = true
	}
	var devices []string
	for _, h := range hosts {
		if wanted[h.Name] {
			devices = append(devices, fmt.Sprintf("%q %q %q", h.Name, h.Address, h.Platform))
		}
	}
	slices.Sort(devices)
	return slices.Compact(devices)
}
