package publish

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

// A nameGuard makes each user an audience, and hides the tools that their groups name.
type nameGuard struct{ unguarded }

func (nameGuard) Audience(c service.Caller) string { return c.User }

func (nameGuard) Sees(c service.Caller, _ service.Method, _, name string) bool {
	return !slices.Contains(c.Groups, name)
}

func publishMany(t *testing.T, tools, size int) *Publisher {
	catalog := &service.Catalog{State: service.Ready}
	for i := range tools {
		catalog.Tools = append(catalog.Tools, service.NewTool(service.Definition{Name: fmt.Sprint("t", i), Description: strings.Repeat("x", size)}))
	}
	many, services := new(offering), new(service.Set)
	many.Publish(catalog)
	services.Put("many", many)
	p := New(Config{Services: services, Guard: nameGuard{}, Naming: Naming{Style: OwnNames}})
	t.Cleanup(p.Close)
	return p
}

func without(user int, tool string) service.Caller {
	return service.Caller{User: strconv.Itoa(user), Groups: []string{tool}}
}

func TestCallersWhoSeeTheSameShareAView(t *testing.T) {
	p := publishMany(t, 3, 1)
	first, other := p.View(Merged, without(0, "t1")), p.View(Merged, without(1, "t2"))
	if first == other || first.Fingerprint(Tools) == other.Fingerprint(Tools) {
		t.Error("callers with different lists share a view")
	}
	regular := p.slot(Merged, without(0, "t1"))
	for user := 2; user < maxSlots+10; user++ {
		if p.View(Merged, without(user, "t1")) != first {
			t.Fatalf("user %d has a view of their own", user)
		}
		if p.slot(Merged, without(0, "t1")) != regular {
			t.Fatal("an audience in constant use was forgotten")
		}
	}
	if n := len(p.cache.Load().views); n > maxSlots {
		t.Errorf("%d audiences are remembered", n)
	}
}

func TestPagesOfManyViewsStayWholeAndBounded(t *testing.T) {
	const tools = 40
	p := publishMany(t, tools, 100<<10)
	for user := range 6 {
		var got, want []string
		for i := range tools {
			if i != user {
				want = append(want, fmt.Sprint("t", i))
			}
		}
		v, pages := p.View(Merged, without(user, fmt.Sprint("t", user))), 0
		for cursor := ""; pages == 0 || cursor != ""; pages++ {
			page, err := v.Page(Tools, false, cursor)
			if err != nil {
				t.Fatal(err)
			}
			defs, _ := rawjson.Elements(page.Get("tools"))
			for _, raw := range defs {
				def, _ := rawjson.Parse(raw)
				got = append(got, def.Text("name"))
			}
			cursor = page.Text("nextCursor")
		}
		if pages != 2 || !slices.Equal(got, want) {
			t.Errorf("user %d got %v in %d pages", user, got, pages)
		}
		if s := v.index.stores; s.pages.size > 2*int(s.listSize.Load()) {
			t.Errorf("pages take %d bytes, for a list of %d", s.pages.size, s.listSize.Load())
		}
	}
}

func TestWhatWasUsedLongestAgoGoesFirst(t *testing.T) {
	p := publishMany(t, 4, 1)
	var built []int
	for _, user := range []int{0, 1, 0, 2, 0, 1} {
		Derive(p.View(Merged, without(user, fmt.Sprint("t", user))), func() (int, int) {
			built = append(built, user)
			return user, 900 << 10 // there is room for two
		})
	}
	if want := []int{0, 1, 2, 1}; !slices.Equal(built, want) {
		t.Errorf("built %v, want %v", built, want)
	}
}
