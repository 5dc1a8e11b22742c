package main_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, paths ...string) (text string) {
	t.Helper()
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		text += string(data)
	}
	return text
}

// lines lists the lines of some code that are not blank, however it is aligned.
func lines(code string) (all []string) {
	for line := range strings.Lines(code) {
		if words := strings.Fields(line); len(words) > 0 {
			all = append(all, strings.Join(words, " "))
		}
	}
	return all
}

// A block may leave lines out, such as those that check an error.
func TestTheManualsGoIsTakenFromExamples(t *testing.T) {
	examples := strings.Replace(read(t, "example_test.go", "../../tool/example_test.go"), "func Example_main(", "func main(", 1)
	examples += read(t, "../../tool/example_middleware_test.go", "../../tool/example_served_test.go", "../notes/main.go", "../compare/toolfab/main.go", "../compare/sdk/main.go")
	blocks := regexp.MustCompile("(?s)```go\\s(.*?)```").FindAllStringSubmatch(read(t, "../../docs/library.md", "../../docs/formats.md", "../../docs/server.md"), -1)
	if len(blocks) == 0 {
		t.Fatal("the manual shows no Go")
	}
	for _, block := range blocks {
		rest := lines(examples)
		for _, line := range lines(block[1]) {
			i := slices.Index(rest, line)
			if i < 0 {
				t.Fatalf("no Example has this line of the manual, in its order: %s", line)
			}
			rest = rest[i+1:]
		}
	}
}
