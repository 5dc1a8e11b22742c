package audit

import (
	"bytes"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/service"
)

func TestVersionOneReadsAndWritesBack(t *testing.T) {
	stored, _ := os.ReadFile("testdata/v1.jsonl")
	var faults []string
	for e, err := range (Files{Path: "testdata/v1.jsonl"}).Events() {
		if err != nil {
			faults = append(faults, err.Error())
		} else if line := bytes.TrimSpace(e.appendLine(nil)); !bytes.HasPrefix(stored, line) || !bytes.Equal(line, rawjson.Marshal(e)) {
			t.Errorf("got %s", line)
		}
	}
	if len(faults) != 1 || !strings.Contains(faults[0], "v1.jsonl:2 has version 2") {
		t.Errorf("got %q", faults)
	}
}

func write(files Files, user string, count int) {
	log := NewLog(slog.Default())
	log.SetOutput(files)
	for i := range count {
		log.add(&Event{Version: version, ID: strconv.Itoa(i), User: user, Outcome: service.OK})
		log.Flush()
	}
}

func TestWritersShareRotatingFiles(t *testing.T) {
	files := Files{Path: filepath.Join(t.TempDir(), "logs", "audit.jsonl"), MaxSize: 1000, MaxFiles: 100}
	var writers sync.WaitGroup
	for _, user := range []string{"a", "b", "c"} {
		writers.Go(func() { write(files, user, 100) })
	}
	writers.Wait()
	next := map[string]int{}
	for e, err := range files.Events() {
		if err != nil || e.ID != strconv.Itoa(next[e.User]) {
			t.Fatalf("after %v came %+v, %v", next, e, err)
		}
		next[e.User]++
	}
	if next["a"]+next["b"]+next["c"] != 300 || files.count() < 10 {
		t.Errorf("%v lines in %d files", next, files.count())
	}
}

func TestOldestFileIsDropped(t *testing.T) {
	files := Files{Path: filepath.Join(t.TempDir(), "audit.jsonl"), MaxSize: 1, MaxFiles: 3}
	write(files, "a", 9)
	var ids []string
	for e := range files.Events() {
		ids = append(ids, e.ID)
	}
	if strings.Join(ids, "") != "678" {
		t.Errorf("got %s", ids)
	}
}
