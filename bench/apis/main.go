// Command apis measures how fast, and in how much memory, toolfab serves a large
// OpenAPI document and a GraphQL schema, beside FastMCP's from_openapi. It sends
// no request to the APIs. Run it from the repository's root:
//
//	npm install --prefix /tmp/apis @octokit/openapi@24 @octokit/graphql-schema@16
//	.ci/peers go run ./bench/apis /tmp/apis/node_modules/@octokit/{openapi/generated/api.github.com.json,graphql-schema/schema.graphql}
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"time"
)

// nowhere stands for the API, which is never called.
const nowhere = "http://127.0.0.1:1"

// A sample is one load. Memory is in kilobytes, and zero where it is unknown.
type sample struct {
	tools       int
	took        time.Duration
	peak, after int
}

type contender struct {
	title   string
	measure func(context.Context) (sample, error)
	samples []sample
}

func main() {
	rounds := flag.Int("rounds", 3, "rounds to take the median of")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, max(*rounds, 1), flag.Args())
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "apis:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, rounds int, args []string) error {
	if len(args) != 2 {
		return errors.New("give the path of an OpenAPI document in JSON, and then that of a GraphQL schema")
	}
	document, _ := filepath.Abs(args[0])
	schema, _ := filepath.Abs(args[1])
	dir, err := os.MkdirTemp("", "toolfab-bench")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if out, err := exec.CommandContext(ctx, "go", "build", "-o", dir, "github.com/toolfab/toolfab/cmd/toolfab").CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, out)
	}
	contenders := []*contender{
		{title: "toolfab, OpenAPI", measure: toolfab(dir, fmt.Sprintf("api: {openapi: %q, base_url: %q}", document, nowhere))},
		{title: "FastMCP, from_openapi alone", measure: fastMCP(document)},
		{title: "toolfab, GraphQL", measure: toolfab(dir, fmt.Sprintf("api: {graphql: %q, schema: %q, mutations: true}", nowhere, schema))},
		{title: "toolfab, no service", measure: toolfab(dir, "")},
	}
	for range rounds {
		for _, c := range contenders {
			s, err := c.measure(ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", c.title, err)
			}
			c.samples = append(c.samples, s)
		}
	}
	fmt.Println("| Load | Tools | Time | Peak memory | Memory afterwards |\n|---|---|---|---|---|")
	for _, c := range contenders {
		s := c.median()
		fmt.Printf("| %s | %d | %.2f s | %s | %s |\n", c.title, s.tools, s.took.Seconds(), megabytes(s.peak), megabytes(s.after))
	}
	ours, theirs, graphQL := contenders[0].median(), contenders[1].median(), contenders[2].median()
	fmt.Printf("\ntoolfab takes %.2f of FastMCP's time.\n", ours.took.Seconds()/theirs.took.Seconds())
	if ours.tools < theirs.tools || graphQL.tools == 0 {
		return errors.New("tools are missing: serve the documents to see the warnings")
	}
	return nil
}

func (c *contender) median() sample {
	return slices.SortedFunc(slices.Values(c.samples), func(a, b sample) int { return int(a.took - b.took) })[len(c.samples)/2]
}

func megabytes(kilobytes int) string {
	if kilobytes == 0 {
		return "unknown"
	}
	return fmt.Sprintf("%.0f MB", float64(kilobytes)*1024/1e6)
}
