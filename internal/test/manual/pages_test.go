package manual

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/yamljson"
	"github.com/toolfab/toolfab/internal/inventory"
)

const root = "../../.."

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A page is the path of a Markdown file.
type page string

func pages() (found []page) {
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/*.md"} {
		for _, path := range must(filepath.Glob(filepath.Join(root, pattern))) {
			found = append(found, page(path))
		}
	}
	return found
}

// find returns the first group of each match of a pattern.
func (p page) find(pattern string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(must(os.ReadFile(string(p)))), -1) {
		found = append(found, match[1])
	}
	return found
}

// blocks returns the text of the code blocks in a language, or in any for `\w*`.
func (p page) blocks(language string) []string {
	return p.find("(?ms)^```" + language + "\n(.*?)^```$")
}

// isCases tells a file for toolfab check --cases from an inventory.
func isCases(block string) bool { return strings.HasPrefix(block, "- ") }

// anchors are those that GitHub makes of the headings.
func (p page) anchors() (anchors []string) {
	for _, heading := range p.find(`(?m)^#+ (.*)`) {
		anchors = append(anchors, strings.Map(func(r rune) rune {
			switch {
			case r == ' ' || r == '-':
				return '-'
			case r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r):
				return unicode.ToLower(r)
			}
			return -1
		}, heading))
	}
	return anchors
}

func TestInventoriesLoadAndFitTheSchema(t *testing.T) {
	schema := must(inventorySchema().Resolve(nil))
	for _, p := range pages() {
		for _, name := range p.find(`\$\{(\w+)\}`) {
			if os.Getenv(name) == "" {
				t.Setenv(name, "a-value-from-the-environment-for-"+name)
			}
		}
		for _, text := range p.blocks("yaml") {
			path := filepath.Join(t.TempDir(), "inventory.yaml")
			if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			if isCases(text) {
				must(inventory.LoadCases(path))
				continue
			}
			var value any
			if err := json.Unmarshal(must(yamljson.Convert([]byte(text), 20)), &value); err != nil {
				t.Fatal(err)
			}
			_, err := inventory.Load(path)
			if err = errors.Join(err, schema.Validate(value)); err != nil {
				t.Errorf("%s: %v\n%s", p, err, text)
			}
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, p := range pages() {
		for _, link := range p.find(`\]\(([\w./#-]+)\)`) {
			file, anchor, _ := strings.Cut(link, "#")
			target := p
			if file != "" {
				target = page(filepath.Join(filepath.Dir(string(p)), file))
			}
			if _, err := os.Stat(string(target)); err != nil {
				t.Errorf("%s: %v", p, err)
			} else if anchor != "" && !slices.Contains(target.anchors(), anchor) {
				t.Errorf("%s: no heading for %s", p, link)
			}
		}
	}
}

func TestTheReadmeLinksToEveryPage(t *testing.T) {
	links := page(filepath.Join(root, "README.md")).find(`\]\(docs/([\w-]+\.md)\)`)
	for _, path := range must(filepath.Glob(filepath.Join(root, "docs/*.md"))) {
		if name := filepath.Base(path); !slices.Contains(links, name) {
			t.Errorf("the table in README.md lacks docs/%s", name)
		}
	}
}
