package approval

import (
	"context"
	"errors"
)

// create writes a new request. Its mark comes first, so none goes unlisted.
func (d *Desk) create(ctx context.Context, r *Request) error {
	if err := d.bucket.Put(ctx, openKey+r.ID, nil); err != nil {
		return err
	}
	return d.put(ctx, r)
}

// eachOpen visits the open requests. It reads only those that are marked, and
// retires any that have closed or expired, so the days of history cost nothing.
func (d *Desk) eachOpen(ctx context.Context, visit func(*Request)) error {
	ids, err := d.bucket.Names(ctx, openKey)
	if err != nil {
		return err
	}
	for _, id := range ids {
		switch r, err := d.get(ctx, id); {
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
// days, and removes its mark.
func (d *Desk) retire(ctx context.Context, r *Request) error {
	if !r.Closed {
		if err := d.close(ctx, *r); err != nil {
			return err
		}
	}
	return d.bucket.Erase(ctx, openKey+r.ID)
}
