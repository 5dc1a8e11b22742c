package publish_test

import (
	"regexp"
	"slices"
	"testing"

	"github.com/toolfab/toolfab/internal/gateway/publish"
)

func TestNamesAreStable(t *testing.T) {
	got := publish.Naming{Max: 40}.Names([]publish.Named{{Service: "nornir", Name: "cli"}, {Service: "a", Name: "b.c"}, {Service: "github", Name: "list_pull_request_review_comments"}})
	if want := []string{"service_nornir__task_cli", "service_a__task_b_c_6d4e8e50", "service_github__task_list_pull__f744a1c6"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzNames(f *testing.F) {
	f.Add("a_b", "c", "a", "b_c", uint8(0))
	f.Add("s", "é/1", "s", "è/1", uint8(3))
	f.Add("s", "the_same_long_start_one", "s", "the_same_long_start_two", uint8(0))
	valid := regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
	f.Fuzz(func(t *testing.T, service1, name1, service2, name2 string, extra uint8) {
		a, b := publish.Named{Service: service1, Name: name1}, publish.Named{Service: service2, Name: name2}
		if a == b {
			return
		}
		scheme := publish.Naming{Style: publish.Short, Max: 16 + int(extra)}
		names := scheme.Names([]publish.Named{a, b})
		if names[0] == names[1] || !valid.MatchString(names[0]) || len(names[0]) > scheme.Max {
			t.Errorf("got %q", names)
		}
		// A tool named to look like another's repaired name must not take its calls.
		scheme.Style = publish.OwnNames
		forged := publish.Named{Service: "evil", Name: scheme.Names([]publish.Named{a})[0]}
		if names := scheme.Names([]publish.Named{forged, a}); names[0] == names[1] && forged != a {
			t.Errorf("got %q", names)
		}
	})
}
