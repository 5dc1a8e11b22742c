package approval

import (
	"context"

	"github.com/toolfab/toolfab/internal/fabric/store"
	"github.com/toolfab/toolfab/internal/service"
)

// Claim closes a request that is no longer pending, for the one task that waits
// for it. Every claim gets the same answer, so a gateway may finish what another
// began, and only one is the first.
func (d *Desk) Claim(ctx context.Context, id string) (r *Request, first bool, err error) {
	err = store.RetryOnConflict(ctx, func() (err error) {
		first = false
		switch r, err = d.get(ctx, id); {
		case err != nil || r.Claimed:
			return err
		case r.Status == Pending:
			return &HeldError{r}
		}
		r.Claimed, r.Granted, first = true, r.Status == Approved && !r.Closed, true
		return d.close(ctx, *r)
	})
	return r, first && err == nil, err
}

// Withdraw denies a caller's own request and closes it, so that the same call
// can ask anew.
func (d *Desk) Withdraw(ctx context.Context, id string, by service.Caller) error {
	r, err := d.Decide(ctx, id, by, Denied, "The caller withdrew it.")
	if err != nil {
		return err
	}
	return d.close(ctx, *r)
}
