package approval

import (
	"context"
	"errors"
	"log/slog"

	"github.com/toolfab/toolfab/internal/fabric/broker"
)

// CloseApproved is for a store that was restored from a backup. An approval that
// had been given but not used may have been used since, and is good for one call.
// It returns how many it closed.
func CloseApproved(ctx context.Context, b *broker.Broker, log *slog.Logger) (closed int, err error) {
	d, err := NewDesk(b, log)
	if err != nil {
		return 0, err
	}
	defer d.Close()
	var failure error
	err = d.eachOpen(ctx, func(r *Request) {
		if r.Status == Approved {
			failure = errors.Join(failure, d.retire(ctx, r))
			closed++
		}
	})
	return closed, errors.Join(err, failure)
}
