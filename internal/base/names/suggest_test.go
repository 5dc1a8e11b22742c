package names

import (
	"fmt"
	"testing"
)

func TestAWrongNameIsComparedWithFewOfMany(t *testing.T) {
	known := make([]string, 10_000)
	for i := range known {
		known[i] = fmt.Sprintf("service_api__task_%s_record_%d", []string{"get", "list", "delete", "update"}[i%4], i)
	}
	for wrong, right := range map[string]string{
		"service_api__task_get_rekord_9996":   known[9996],
		"Service_API__task_update_record_771": known[771],
		"delete_record_4242":                  known[4242],
	} {
		if got := Closest(wrong, known); len(got) == 0 || got[0] != right {
			t.Errorf("for %s got %q", wrong, got)
		}
		if n := len(shortlist(wrong, known)); n > maxCompared {
			t.Errorf("%s is compared with %d names", wrong, n)
		}
	}
}
