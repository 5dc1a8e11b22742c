package audit

import (
	"bytes"
	"errors"
	"io"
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
	file, _ := files.Open()
	log.SetOutput(file)
	defer log.SetOutput(nil)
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

func TestLineAfterHalfALineIsWhole(t *testing.T) {
	files := Files{Path: filepath.Join(t.TempDir(), "audit.jsonl"), MaxSize: 1000, MaxFiles: 1}
	if err := os.WriteFile(files.Path, []byte(`{"v":1,"ti`), 0o600); err != nil {
		t.Fatal(err)
	}
	write(files, "a", 2)
	var ids []string
	for e := range files.Events() {
		ids = append(ids, e.ID)
	}
	if got := strings.Join(ids, ","); got != ",0,1" {
		t.Errorf("got %s", got)
	}
}

// A flaky writer fails halfway through its first write.
type flaky struct {
	bytes.Buffer
	failed bool
}

func (f *flaky) Write(lines []byte) (int, error) {
	if f.failed {
		return f.Buffer.Write(lines)
	}
	f.failed = true
	n, _ := f.Buffer.Write(lines[:len(lines)/2])
	return n, errors.New("no space left")
}

func TestFailedWriteIsTriedAgain(t *testing.T) {
	log, out, e := NewLog(slog.New(slog.DiscardHandler)), new(flaky), &Event{Version: version, Outcome: service.OK}
	log.SetOutput(out)
	for range 3 {
		log.add(e)
		log.Flush()
	}
	log.SetOutput(nil)
	if want := bytes.Repeat(e.appendLine(nil), 3); !bytes.Equal(out.Bytes(), want) || log.Dropped() != 0 {
		t.Errorf("dropped %d, and wrote %s", log.Dropped(), out)
	}
}

func TestStalledReaderCostsLinesAndNotCalls(t *testing.T) {
	t.Parallel()
	const count = 300
	log := NewLog(slog.New(slog.DiscardHandler))
	reader, writer := io.Pipe()
	log.SetOutput(writer)
	for range count {
		log.add(&Event{Version: version, Outcome: service.OK, Arguments: rawjson.Quote(strings.Repeat("x", 64<<10))})
	}
	go func() {
		log.Flush()
		log.SetOutput(nil)
		writer.Close()
	}()
	text, _ := io.ReadAll(reader)
	if written := countLines(text); log.Dropped() == 0 || written+log.Dropped() != count {
		t.Errorf("wrote %d and dropped %d of %d", written, log.Dropped(), count)
	}
}

func TestClosingDoesNotWaitForAStalledReader(t *testing.T) {
	t.Parallel()
	log := NewLog(slog.New(slog.DiscardHandler))
	reader, writer := io.Pipe()
	defer reader.Close()
	log.SetOutput(writer)
	log.add(&Event{Version: version, Outcome: service.OK})
	if log.SetOutput(nil); log.Dropped() != 1 {
		t.Errorf("dropped %d", log.Dropped())
	}
}
