package approval

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"
)

// create writes a new request. Its mark comes first, so none goes unlisted.
func (d *Desk) create(ctx context.Context, r *Request) error {
	kv, err := d.bucket(ctx)
	if err != nil {
		return err
	}
	if _, err := kv.Put(ctx, openKey+r.ID, nil); err != nil {
		return err
	}
	return d.put(ctx, r)
}

// eachOpen visits the open requests. It reads only those that are marked, and
// retires any that have closed or expired, so the days of history cost nothing.
func (d *Desk) eachOpen(ctx context.Context, visit func(*Request)) error {
	var marks *nats.StreamInfo
	err := d.inStream(ctx, func(ctx context.Context) (err error) {
		marks, err = d.streams.StreamInfo(streamName, &nats.StreamInfoRequest{SubjectsFilter: keyPrefix + openKey + "*"}, nats.Context(ctx))
		return err
	})
	if err != nil {
		return err
	}
	for subject := range marks.State.Subjects {
		switch r, err := d.get(ctx, strings.TrimPrefix(subject, keyPrefix+openKey)); {
		case errors.Is(err, ErrNotFound): // it is about to be written
		case err != nil:
			return err
		case r.joinable():
			visit(r)
		default:
			_ = d.retire(ctx, r) // the next visit tries again
		}
	}
	return nil
}

// retire closes a request, whose arguments would otherwise take up room for
// days, and removes its mark. Deleting the key would leave a marker to list.
func (d *Desk) retire(ctx context.Context, r *Request) error {
	if !r.Closed {
		if err := d.close(ctx, *r); err != nil {
			return err
		}
	}
	return d.inStream(ctx, func(ctx context.Context) error {
		return d.streams.PurgeStream(streamName, &nats.StreamPurgeRequest{Subject: keyPrefix + openKey + r.ID}, nats.Context(ctx))
	})
}
