package publish

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// A Naming joins a service's name with a task's.
type Naming struct {
	Style NamingStyle
	// Max is the longest name, at least 16.
	Max int
}

// A NamingStyle is the form of a name.
type NamingStyle string

// The styles. The zero value is NorFab.
const (
	NorFab   NamingStyle = "norfab" // service_<service>__task_<task>
	Short    NamingStyle = "short"  // <service>_<task>
	OwnNames NamingStyle = "own"    // <task>
)

// A Named is a tool or a prompt of a service.
type Named struct{ Service, Name string }

// Names returns a distinct name for each of the distinct tasks, made of the
// characters that every host accepts. A name that had to be repaired, shortened
// or told apart ends in a hash of its task, so it does not depend on the order
// of the tasks.
func (s Naming) Names(tasks []Named) []string {
	names := make([]string, len(tasks))
	uses := make(map[string]int, len(tasks))
	for i, t := range tasks {
		names[i] = s.join(t)
		if len(names[i]) > s.Max || safe(names[i]) != names[i] {
			names[i] = s.hashed(t, 0)
		}
		uses[names[i]]++
	}
	for i, t := range tasks {
		for salt := 0; uses[names[i]] > 1; salt++ {
			if name := s.hashed(t, salt); uses[name] == 0 {
				names[i], uses[name] = name, 1
			}
		}
	}
	return names
}

// readable returns names, with <service>_<task> in place of the hashes of tasks
// that share their own name, wherever that is valid and free.
func (s Naming) readable(tasks []Named, names []string) []string {
	if s.Style != OwnNames {
		return names
	}
	owners, uses := map[string]int{}, map[string]int{}
	for i, t := range tasks {
		owners[t.Name]++
		uses[names[i]]++
	}
	short := Naming{Style: Short}
	for _, t := range tasks {
		if owners[t.Name] > 1 {
			uses[short.join(t)]++
		}
	}
	listed := slices.Clone(names)
	for i, t := range tasks {
		if name := short.join(t); owners[t.Name] > 1 && uses[name] == 1 && len(name) <= s.Max && safe(name) == name {
			listed[i] = name
		}
	}
	return listed
}

func (s Naming) join(t Named) string {
	switch s.Style {
	case Short:
		return t.Service + "_" + t.Name
	case OwnNames:
		return t.Name
	}
	return "service_" + t.Service + "__task_" + t.Name
}

func (s Naming) hashed(t Named, salt int) string {
	sum := sha256.Sum256([]byte(t.Service + "\x00" + t.Name + "\x00" + strconv.Itoa(salt)))
	suffix := "_" + hex.EncodeToString(sum[:4])
	name := safe(s.join(t))
	return name[:min(len(name), s.Max-len(suffix))] + suffix
}

func safe(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '-' || ('0' <= r && r <= '9') || ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z') {
			return r
		}
		return '_'
	}, name)
}
