// Command search measures the ranking of tools on MetaTool (Huang et al., 2023).
//
//	go run ./bench/search DIR
//
// DIR holds metatool-tools.json, an object from name to description, and
// metatool-queries.csv, with the columns Query and Tool. The command fails if
// Recall@5 is under 0.63.
package main

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

const target = 0.63

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: search DIR, where DIR holds metatool-tools.json and metatool-queries.csv")
	}
	tools, err := readTools(filepath.Join(args[0], "metatool-tools.json"))
	if err != nil {
		return err
	}
	queries, err := readQueries(filepath.Join(args[0], "metatool-queries.csv"))
	if err != nil {
		return err
	}
	index := search.New(tools)
	var within [10]float64 // queries whose tool is among the first i+1 hits
	for _, row := range queries {
		hits, _ := index.Search(row[0], len(within), nil) // a query without words is a miss
		rank := slices.IndexFunc(hits, func(h search.Hit) bool { return h.Tool.Name == row[1] })
		for i := rank; i >= 0 && i < len(within); i++ {
			within[i]++
		}
	}
	n := float64(len(queries))
	fmt.Printf("%d tools, %d queries: Recall@1 %.3f, Recall@5 %.3f, Recall@10 %.3f\n", len(tools), len(queries), within[0]/n, within[4]/n, within[9]/n)
	if within[4]/n < target {
		return fmt.Errorf("the target for Recall@5 is %v", target)
	}
	return nil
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
