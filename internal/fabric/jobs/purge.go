package jobs

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/service"
)

// A summary is what one pass over the stream tells of a job.
type summary struct {
	Head
	status     Status
	updated    time.Time
	repeatable bool
	// Which messages it has.
	spec, held, record, events bool
}

// survey reads every job, without its values.
func (c *Client) survey(ctx context.Context) (map[string]*summary, error) {
	found := map[string]*summary{}
	err := store.Walk(ctx, c.js, streamName, false, func(m jetstream.Msg) error {
		id := idOf(m.Subject())
		if found[id] == nil {
			found[id] = new(summary)
		}
		if err := found[id].add(m); errors.Is(err, errUpgrade) {
			return err
		}
		return nil // a damaged job never runs, and expires
	})
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil, nil
	}
	maps.DeleteFunc(found, func(id string, job *summary) bool { return job.ID != id || !validID(id) })
	return found, err
}

func (j *summary) add(m jetstream.Msg) error {
	switch subject := m.Subject(); {
	case strings.HasPrefix(subject, eventPrefix):
		j.events = true
	case strings.HasPrefix(subject, recordPrefix):
		r, err := parseRecord(m.Data(), 1)
		if err != nil {
			return err
		}
		j.Head, j.status, j.updated, j.record = r.Head, r.Status, r.Updated, true
	default:
		s, err := parseSpec(m.Data())
		if err != nil {
			return err
		}
		if !j.record {
			j.Head, j.status, j.updated = s.Head, s.record().Status, s.Created
		}
		held := strings.HasPrefix(subject, heldPrefix)
		j.repeatable, j.held, j.spec = s.Repeatable, j.held || held, j.spec || !held
	}
	j.Note = nil
	return nil
}

// A Selection picks the jobs that agree with each field that is set.
type Selection struct {
	Owner, Service string
	// OlderThan is the least time since a job's last change.
	OlderThan time.Duration
	// Cancel also picks the jobs that have not ended, which are cancelled first.
	Cancel bool
}

func (s Selection) picks(j *summary) bool {
	return (s.Owner == "" || s.Owner == j.Owner) && (s.Service == "" || s.Service == j.Service) &&
		(s.OlderThan == 0 || time.Since(j.updated) >= s.OlderThan)
}

// Purge removes jobs with their arguments and results. It returns how many, and
// how many it left because they have not ended. It needs no room in the store,
// except to cancel.
func (c *Client) Purge(ctx context.Context, which Selection) (purged, unfinished int, err error) {
	jobs, err := c.survey(ctx)
	if err != nil {
		return 0, 0, err
	}
	cancelled := false
	for id, job := range jobs {
		switch {
		case !which.picks(job):
			delete(jobs, id)
		case job.status.Ended():
			cancelled = cancelled || job.status == Cancelled
		case which.Cancel:
			if err := c.Cancel(ctx, id); err != nil && !errors.Is(err, ErrEnded) && !errors.Is(err, ErrUnknown) {
				return 0, 0, fmt.Errorf("cancelling job %s: %w", id, err)
			}
			cancelled, job.record, job.events = true, true, true
		default:
			delete(jobs, id)
			unfinished++
		}
	}
	return len(jobs), unfinished, c.remove(ctx, jobs, cancelled)
}

// remove takes the records last, since a spec without its record would run again.
func (c *Client) remove(ctx context.Context, jobs map[string]*summary, cancelled bool) (err error) {
	erase := func(stored bool, subject string) {
		if stored && err == nil {
			err = c.inStream(ctx, func(ctx context.Context, stream jetstream.Stream) error {
				return stream.Purge(ctx, jetstream.WithPurgeSubject(subject))
			})
		}
	}
	for id, job := range jobs {
		erase(job.held, heldPrefix+id)
		erase(job.spec, specPrefix+id)
		erase(job.events, eventPrefix+id+".*")
	}
	if err == nil && len(jobs) > 0 {
		err = c.removeBlobs(ctx, jobs)
	}
	if err == nil && cancelled { // a runner that missed the news may still trust its spec
		err = service.Sleep(ctx, 2*trustSpec)
	}
	for id, job := range jobs {
		erase(job.record, recordPrefix+id)
	}
	return err
}

// removeBlobs purges the object store's stream, as its own Delete first writes a marker.
func (c *Client) removeBlobs(ctx context.Context, jobs map[string]*summary) error {
	blobs, err := c.listBlobs(ctx)
	if err != nil || len(blobs) == 0 {
		return err
	}
	stream, err := c.js.Stream(ctx, "OBJ_"+blobBucket)
	if err != nil {
		return err
	}
	for _, blob := range blobs {
		if id, _, _ := strings.Cut(blob.Name, "."); jobs[id] == nil {
			continue
		}
		for _, part := range []string{".C." + blob.NUID, ".M." + base64.URLEncoding.EncodeToString([]byte(blob.Name))} {
			if err := stream.Purge(ctx, jetstream.WithPurgeSubject("$O."+blobBucket+part)); err != nil {
				return err
			}
		}
	}
	return nil
}
