package ranking

import (
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/search"
)

func TestAStoredRecordOpensAndExpires(t *testing.T) {
	data, err := os.ReadFile("testdata/record-v1.json")
	if err != nil {
		t.Fatal(err)
	}
	for day, want := range map[int]string{1: "git/issues_create 2", 60: "git/issues_create 1", 120: "git/issues_create 0"} {
		r, err := parseRecord(data, time.Date(2026, 11, day, 12, 0, 0, 0, time.UTC))
		if got := fmt.Sprint(r.Tool, " ", len(r.Lessons)); got != want || err != nil {
			t.Errorf("day %d: got %s, %v; want %s", day, got, err, want)
		}
	}
	if _, err := parseRecord([]byte(`{"v":2}`), time.Now()); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a later version gave %v", err)
	}
}

func TestOneUsersLessonsAreBounded(t *testing.T) {
	var r record
	for i := range 3 * lessonsPerTool {
		r = r.with(lesson{Words: []string{strconv.Itoa(i)}}).with(lesson{Words: []string{"again"}})
	}
	if got := fmt.Sprint(r.Lessons[0].Words, r.Lessons[len(r.Lessons)-1].Words, len(r.Lessons)); got != "[21] [again] 10" {
		t.Errorf("got %s", got)
	}
	l := &lessons{history: search.NewHistory(nil), log: slog.Default(), known: map[string]map[string]known{}}
	for i := range toolsPerUser {
		if oldest := l.displaced("ann", "ann.new"); oldest != "" {
			t.Fatalf("tool %d displaces %s", i, oldest)
		}
		at := time.Now().Add(-time.Duration(i) * time.Minute).Format(time.RFC3339)
		l.apply(fmt.Sprint("ann.", i), fmt.Appendf(nil, `{"v":1,"tool":"t%d","lessons":[{"words":["a"],"at":%q}]}`, i, at))
	}
	got := []string{l.displaced("ann", "ann.new"), l.displaced("ann", "ann.7"), l.displaced("bob", "bob.new")}
	l.apply("ann.199", nil)
	if got = append(got, l.displaced("ann", "ann.new")); !slices.Equal(got, []string{"ann.199", "", "", ""}) {
		t.Errorf("displaced %q", got)
	}
}

func TestWhichSearchLedToACall(t *testing.T) {
	var r recentSearches
	now := time.Now()
	searched := func(caller, word string, found ...string) {
		r.add(caller, recentSearch{words: []string{word}, found: found, at: now})
	}
	want := func(caller, tool string, after time.Duration, word string) {
		t.Helper()
		if got := strings.Join(r.take(caller, tool, now.Add(after)), ""); got != word {
			t.Errorf("%s's call of %s came from %q; want %q", caller, tool, got, word)
		}
	}
	searched("ann", "first", "a")
	searched("ann", "second", "b")
	want("bob", "a", 0, "")
	want("ann", "a", 0, "first")
	want("ann", "a", 0, "")
	want("ann", "b", 0, "second")
	searched("ann", "missed")
	want("ann", "c", 0, "missed")
	searched("ann", "stale", "a")
	want("ann", "a", leadsFor+time.Second, "")
	for i := range 2 * maxCallers {
		searched(strconv.Itoa(i), "many")
	}
	if len(r.byCaller) != maxCallers {
		t.Errorf("it holds %d callers", len(r.byCaller))
	}
}
