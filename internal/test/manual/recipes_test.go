//go:build unix

package manual

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// TestRecipesPassTheirCases joins each recipe to the page's first block.
func TestRecipesPassTheirCases(t *testing.T) {
	blocks := page(filepath.Join(root, "docs/recipes.md")).blocks("yaml")
	dir := t.TempDir()
	for i := 1; i < len(blocks); i += 2 {
		if isCases(blocks[i]) || i+1 == len(blocks) || !isCases(blocks[i+1]) {
			t.Fatalf("this is no recipe with its cases:\n%s", blocks[i])
		}
		script := fmt.Sprintf("exec toolfab lock\nexec toolfab check\n! stderr .\nexec toolfab check --cases cases.yaml\nstdout '%d passed'\n-- inventory.yaml --\n%s%s-- cases.yaml --\n%s",
			strings.Count(blocks[i+1], "\n"), blocks[0], blocks[i], blocks[i+1])
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("recipe%d.txtar", i/2+1)), []byte(script), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	testscript.Run(t, testscript.Params{Dir: dir, Setup: setScene, RequireExplicitExec: true})
}
