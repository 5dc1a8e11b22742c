package ratelimit

import (
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
)

func TestMeterTakesFromAllOrNone(t *testing.T) {
	var m Meter
	wide, narrow := NewQuota(inventory.RateLimit{Calls: 2, Per: time.Minute}), NewQuota(inventory.RateLimit{Calls: 1, Per: time.Minute})
	now := time.Now()
	for i, c := range []struct {
		user   string
		quotas []*Quota
		after  time.Duration
		spent  *Quota
	}{
		{"a", []*Quota{wide, narrow}, 0, nil}, {"a", []*Quota{wide, narrow}, 0, narrow}, {"b", []*Quota{narrow}, 0, nil},
		{"a", []*Quota{wide}, 0, nil}, {"a", []*Quota{wide}, 29 * time.Second, wide}, {"a", []*Quota{wide}, 31 * time.Second, nil},
	} {
		if spent, _ := m.Take(c.user, c.quotas, now.Add(c.after)); spent != c.spent {
			t.Errorf("call %d: got %v", i, spent)
		}
	}
}
