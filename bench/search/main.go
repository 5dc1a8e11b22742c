// Command search measures the ranking of tools, and fails if it misses a target.
//
//	go run ./bench/search [-model DIR] [-tools FILE [-queries CSV]] DIR
//
// DIR holds MetaTool (Huang et al., 2023): metatool-tools.json, an object from name
// to description, and metatool-queries.csv and metatool-history.csv, with the
// columns Query and Tool. FILE is the output of toolfab list --json for an API.
// CSV has queries for that API, each with a pattern for the right tool's summary.
// Those in github.csv were written and labelled by a language model.
package main

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/search/model2vec"
	"github.com/toolfab/toolfab/internal/service"
)

func main() {
	model := flag.String("model", "", "a model2vec `folder`")
	list := flag.String("tools", "", "a `file` of tools, each of which is searched for by its summary")
	typed := flag.String("queries", "", "with -tools, a CSV `file` of queries and patterns of summaries")
	flag.Parse()
	if err := run(flag.Args(), *model, *list, *typed); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string, modelDir, list, typed string) error {
	if len(args) != 1 {
		return errors.New("usage: search [-model DIR] [-tools FILE [-queries CSV]] DIR, where DIR holds MetaTool")
	}
	tools, err := readTools(filepath.Join(args[0], "metatool-tools.json"))
	queries, queriesErr := readQueries(filepath.Join(args[0], "metatool-queries.csv"))
	if err := errors.Join(err, queriesErr); err != nil {
		return err
	}
	misses := []error{report("Recall@5 with no model", recall(search.New(tools), nil, queries), 0.64)}
	var model search.Model
	if modelDir != "" {
		if model, err = model2vec.Load(modelDir); err != nil {
			return err
		}
		history, err := readQueries(filepath.Join(args[0], "metatool-history.csv"))
		if err != nil {
			return err
		}
		misses = append(misses, withModel(model, tools, queries, history))
	}
	if list != "" {
		api, err := readList(list)
		if err != nil {
			return err
		}
		index := search.NewWithModel(api, model)
		misses = append(misses, bySummary(index, api))
		if typed != "" {
			misses = append(misses, byQueries(index, typed))
		}
	}
	return errors.Join(misses...)
}

func report(what string, share, target float64) error {
	fmt.Printf("%.3f  %s\n", share, what)
	if share < target {
		return fmt.Errorf("%s: the target is %.2f", what, target)
	}
	return nil
}

func withModel(model search.Model, tools []*service.Tool, queries, history [][]string) error {
	index := search.NewWithModel(tools, model)
	unused := func(row []string) bool {
		return slices.IndexFunc(tools, func(t *service.Tool) bool { return t.Name == row[1] })%2 == 1
	}
	half := slices.DeleteFunc(slices.Clone(history), unused)
	others := slices.DeleteFunc(slices.Clone(queries), func(row []string) bool { return !unused(row) })
	return errors.Join(
		report("Recall@5 with the model", recall(index, nil, queries), 0.75),
		report("and with the user's own history", recall(index, learn(model, tools, history, false), queries), 0.87),
		report("and if ten colleagues each made one of those searches", recall(index, learn(model, tools, history, true), queries), 0),
		report("for the half of the tools that the user has not used", recall(index, learn(model, tools, half, false), others), 0.70),
		report("for the half that no colleague has used", recall(index, learn(model, tools, half, true), others), 0.70),
	)
}

// learn makes each past query the searcher's own, or else that of another user.
func learn(model search.Model, tools []*service.Tool, history [][]string, colleagues bool) *search.Recall {
	past := &search.Recall{History: search.NewHistory(model), User: "self", Tool: func(i int) string { return tools[i].Name }}
	own := map[string][][]string{}
	for i, row := range history {
		if lesson := search.Lesson(row[0]); colleagues {
			past.History.Set(row[1], strconv.Itoa(i), [][]string{lesson})
		} else {
			own[row[1]] = append(own[row[1]], lesson)
			past.History.Set(row[1], past.User, own[row[1]])
		}
	}
	return past
}

// recall is the share of queries whose tool is among the first five.
func recall(index *search.Index, past *search.Recall, queries [][]string) float64 {
	found := 0
	for _, row := range queries {
		hits, _ := index.SearchWith(past, row[0], 5, nil) // a query without words is a miss
		if slices.ContainsFunc(hits, func(h search.Hit) bool { return h.Tool.Name == row[1] }) {
			found++
		}
	}
	return float64(found) / float64(len(queries))
}

// bySummary searches for each tool by the first line of its description, and by that
// line less its short words, as people type. Tools with equal summaries count as one.
func bySummary(index *search.Index, tools []*service.Tool) error {
	first := func(typed func(summary string) string) (share float64) {
		for _, t := range tools {
			if hits, _ := index.Search(typed(summary(t)), 1, nil); len(hits) > 0 && summary(hits[0].Tool) == summary(t) {
				share += 1 / float64(len(tools))
			}
		}
		return share
	}
	terse := func(summary string) string {
		words := slices.DeleteFunc(strings.Fields(summary), func(word string) bool {
			return slices.Contains([]string{"a", "an", "the", "for", "of", "in", "to"}, word)
		})
		slices.Reverse(words)
		return strings.Join(words, " ")
	}
	return errors.Join(
		report("first for its own summary", first(strings.TrimSpace), 0.95),
		report("first for its main words, backwards", first(terse), 0),
	)
}

func summary(t *service.Tool) string { return strings.SplitN(t.Description(), "\n", 2)[0] }

// byQueries searches in an agent's own words.
func byQueries(index *search.Index, path string) error {
	queries, err := readQueries(path)
	if err != nil {
		return err
	}
	var first, found float64
	for _, row := range queries {
		right, err := regexp.Compile(row[1])
		if err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		hits, _ := index.Search(row[0], 5, nil) // a query without words is a miss
		place := slices.IndexFunc(hits, func(h search.Hit) bool { return right.MatchString(summary(h.Tool)) })
		if place == 0 {
			first++
		}
		if place >= 0 {
			found++
		}
	}
	return errors.Join(
		report("first for a query in other words", first/float64(len(queries)), 0),
		report("among the first five for it", found/float64(len(queries)), 0),
	)
}

func readList(path string) ([]*service.Tool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var list struct{ Tools []rawjson.Object }
	if err := json.Unmarshal(data, &list); err != nil || len(list.Tools) == 0 {
		return nil, errors.Join(fmt.Errorf("%s is not a list of tools", path), err)
	}
	var tools []*service.Tool
	for _, def := range list.Tools {
		tools = append(tools, &service.Tool{Name: def.Text("name"), Def: def})
	}
	return tools, nil
}

func readTools(path string) ([]*service.Tool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	descriptions, err := rawjson.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var tools []*service.Tool
	for _, d := range descriptions {
		tools = append(tools, service.NewTool(service.Definition{Name: d.Name, Description: descriptions.Text(d.Name)}))
	}
	return tools, nil
}

func readQueries(path string) ([][]string, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	reader := csv.NewReader(file)
	reader.FieldsPerRecord = 2
	rows, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if len(rows) < 2 {
		return nil, fmt.Errorf("%s has no queries", path)
	}
	return rows[1:], nil
}
