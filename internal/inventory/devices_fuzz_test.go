package inventory

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"
)

// FuzzHostInheritance makes groups of groups from a seed. A host must get the
// password of its nearest group, depth first, with every character as written.
func FuzzHostInheritance(f *testing.F) {
	for seed, password := range []string{"0123", "true", " a: #b ", "!x", "${NOT_SET}", "a$", "\"\\\n", "é\u2028", "null", "*"} {
		f.Add(uint64(seed), password)
	}
	f.Fuzz(checkInheritance)
}

func checkInheritance(t *testing.T, seed uint64, password string) {
	if !utf8.ValidString(password) || strings.Contains(password, "$${") {
		return
	}
	const entries = 6 // the last is the host, and each may be in the groups before it
	random := rand.New(rand.NewPCG(seed, 0))
	var texts [entries]string
	var parents [entries][]int
	var passwords [entries]string
	for i := range entries {
		parents[i] = random.Perm(i)[:random.IntN(i+1)]
		texts[i] = fmt.Sprintf("e%d:\n  groups: [", i)
		for _, parent := range parents[i] {
			texts[i] += fmt.Sprintf("e%d, ", parent)
		}
		if texts[i] += "]\n"; random.IntN(3) == 0 {
			passwords[i] = password + strconv.Itoa(i)
			texts[i] += fmt.Sprintf("  password: %+q\n", strings.ReplaceAll(passwords[i], "${", "$${"))
		}
	}
	var groups []string
	var want string
	var visit func(int)
	visit = func(i int) {
		if name := fmt.Sprint("e", i); !slices.Contains(groups, name) {
			if groups = append(groups, name); want == "" {
				want = passwords[i]
			}
			for _, parent := range parents[i] {
				visit(parent)
			}
		}
	}
	if visit(entries - 1); want == "" {
		want = "${x}" // from the defaults
	}
	_, devices, warnings, err := readDevices(t, texts[entries-1], strings.Join(texts[:entries-1], ""))
	if err != nil || warnings != nil || devices[0].SSH.Password != want || !slices.Equal(devices[0].Groups, groups[1:]) {
		t.Errorf("%s\ngot %+v, %v, %v\nwant %q and the groups %v", texts, devices, warnings, err, want, groups[1:])
	}
}

// FuzzHostPasswordStaysSecret writes a password with no quotes, which YAML may take
// for anything. No error or warning may repeat it.
func FuzzHostPasswordStaysSecret(f *testing.F) {
	for _, around := range [][2]string{{"", ""}, {"*", ""}, {"&", ""}, {"!", ""}, {"!!", " x"}, {"[", "]"}, {"{", "}"}, {"\"", ""}, {"@", ""}, {"a: ", ""}, {"%", ""}, {"|", ""}} {
		f.Add(around[0], around[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		const secret = "Zq7hunter2"
		// An error names a variable or a key on purpose.
		if around := before + after; strings.ContainsAny(around, "\n\r\u0085\u2028\u2029") || strings.Contains(around, "${") || strings.Contains(around, secret) {
			return
		}
		_, _, warnings, err := readDevices(t, "R1:\n  password: "+before+secret+after+"\n  port: 22\n", "")
		if told := fmt.Sprint(warnings, err); strings.Contains(told, secret) {
			t.Error(told)
		}
	})
}
