package ranking

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/search"
	"github.com/toolfab/toolfab/internal/service"
)

const (
	bucketName = "toolfab_searches"
	bucketSize = 16 << 20
	version    = 1

	lessonLife     = 30 * 24 * time.Hour
	lessonsPerTool = 10 // of one user
	toolsPerUser   = 200

	// reread is how often the whole bucket is read, which also drops what has expired.
	reread       = 10 * time.Minute
	writeTimeout = 10 * time.Second
	maxUnwritten = 1024
)

// A record is one user's lessons about one tool, the oldest first. Its key is USER.TOOL.
type record struct {
	Version int      `json:"v"`
	Tool    string   `json:"tool"`
	Lessons []lesson `json:"lessons"`
}

// A lesson is the words of one query.
type lesson struct {
	Words []string  `json:"words"`
	At    time.Time `json:"at"`
}

// parseRecord leaves out the lessons that have expired.
func parseRecord(data []byte, now time.Time) (r record, err error) {
	if json.Unmarshal(data, &r) != nil || r.Version != version {
		return record{}, fmt.Errorf("a past search is not stored in version %d, which this release reads: upgrade toolfab", version)
	}
	r.Lessons = slices.DeleteFunc(r.Lessons, func(l lesson) bool { return now.Sub(l.At) > lessonLife })
	return r, nil
}

// with adds a lesson. The same words again only become the newest.
func (r record) with(l lesson) record {
	r.Lessons = append(slices.DeleteFunc(r.Lessons, func(old lesson) bool { return slices.Equal(old.Words, l.Words) }), l)
	r.Lessons = r.Lessons[max(0, len(r.Lessons)-lessonsPerTool):]
	return r
}

func keyPart(name string) string { return fmt.Sprintf("%.12x", service.Digest([]string{name})) }

// lessons keeps a history in step with the bucket that gateways share.
type lessons struct {
	bucket    *store.Bucket
	history   *search.History
	log       *slog.Logger
	unwritten chan write
	close     func()

	mu    sync.Mutex
	known map[string]map[string]known // by user, and then key
}

type write struct {
	user, tool string
	words      []string
}

// known is what the history holds of a record.
type known struct {
	tool string
	last time.Time // of its newest lesson
}

func openLessons(broker store.Broker, history *search.History, log *slog.Logger) *lessons {
	l := &lessons{
		bucket:  store.NewBucket(broker, jetstream.KeyValueConfig{Bucket: bucketName, TTL: lessonLife, MaxBytes: bucketSize}),
		history: history, log: log, unwritten: make(chan write, maxUnwritten), known: map[string]map[string]known{},
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { l.follow(ctx) })
	running.Go(func() { l.writeAll(ctx) })
	l.close = func() {
		cancel()
		running.Wait()
	}
	return l
}

// add never waits: a lesson is not worth a slower call.
func (l *lessons) add(user, tool string, words []string) {
	select {
	case l.unwritten <- write{user, tool, words}:
	default:
	}
}

func (l *lessons) writeAll(ctx context.Context) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case w := <-l.unwritten:
			err := l.write(ctx, w)
			if err != nil && !failing && ctx.Err() == nil {
				l.log.Warn("what a search led to was not stored", "error", err)
			}
			failing = err != nil
		}
	}
}

func (l *lessons) write(ctx context.Context, w write) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	key := w.user + "." + keyPart(w.tool)
	if oldest := l.displaced(w.user, key); oldest != "" {
		// A deletion, unlike an erasure, reaches the other gateways.
		if err := l.bucket.Do(ctx, func(kv jetstream.KeyValue) error { return kv.Delete(ctx, oldest) }); err != nil {
			return err
		}
	}
	return store.RetryOnConflict(ctx, func() error {
		r := record{Version: version, Tool: w.tool}
		data, revision, err := l.bucket.Latest(ctx, key)
		if len(data) > 0 {
			r, err = parseRecord(data, time.Now())
		}
		if err == nil || errors.Is(err, store.ErrNotFound) {
			_, err = l.bucket.Update(ctx, key, rawjson.Marshal(r.with(lesson{w.words, time.Now().UTC()})), revision)
		}
		return err
	})
}

// displaced returns the key of a user's that must make room for another, or "".
func (l *lessons) displaced(user, key string) string {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.known[user]
	if _, has := own[key]; has || len(own) < toolsPerUser {
		return ""
	}
	return slices.MinFunc(slices.Collect(maps.Keys(own)), func(a, b string) int { return own[a].last.Compare(own[b].last) })
}

func (l *lessons) follow(ctx context.Context) {
	for backoff := (service.Backoff{First: time.Second, Longest: time.Minute}); ctx.Err() == nil; {
		if l.watch(ctx) == nil {
			backoff.Reset()
		}
		if backoff.Sleep(ctx) != nil {
			return
		}
	}
}

// watch applies the bucket's records, and then its changes for a while. If it
// fails, searches go on with what is known, and the next write tells why.
func (l *lessons) watch(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, reread)
	defer cancel()
	var watcher jetstream.KeyWatcher
	err := l.bucket.Do(ctx, func(kv jetstream.KeyValue) (err error) {
		watcher, err = kv.WatchAll(ctx)
		return err
	})
	if err != nil {
		return err
	}
	unseen := l.keys()
	for entry := range watcher.Updates() { // the end of the context closes it
		if entry != nil {
			delete(unseen, entry.Key())
			l.apply(entry.Key(), entry.Value())
			continue
		}
		for key := range unseen { // all that the bucket had is read
			l.apply(key, nil)
		}
	}
	return nil
}

func (l *lessons) keys() map[string]known {
	l.mu.Lock()
	defer l.mu.Unlock()
	all := map[string]known{}
	for _, own := range l.known {
		maps.Copy(all, own)
	}
	return all
}

// apply takes a record that is absent, or that only a later release can read, for none.
func (l *lessons) apply(key string, data []byte) {
	user, _, _ := strings.Cut(key, ".")
	r, _ := parseRecord(data, time.Now())
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(r.Lessons) == 0 {
		l.history.Set(l.known[user][key].tool, user, nil)
		if delete(l.known[user], key); len(l.known[user]) == 0 {
			delete(l.known, user)
		}
		return
	}
	words := make([][]string, len(r.Lessons))
	for i, lesson := range r.Lessons {
		words[i] = lesson.Words
	}
	l.history.Set(r.Tool, user, words)
	if l.known[user] == nil {
		l.known[user] = map[string]known{}
	}
	l.known[user][key] = known{r.Tool, r.Lessons[len(words)-1].At}
}
