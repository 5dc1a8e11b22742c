package broker

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nats-io/nats-server/v2/server"
)

// Flush forces what an embedded broker has stored in a bucket to disk, so that
// a power loss cannot undo it. NATS has that setting only for all its stores at
// once. It works from any process of the state folder. An external server has
// its own settings, and nothing is done for it.
func (b *Broker) Flush(bucket string) error {
	if b.folder == nil {
		return nil
	}
	dir := filepath.Join(b.folder.dir, server.JetStreamStoreDir, server.DEFAULT_GLOBAL_ACCOUNT, "streams", "KV_"+bucket, "msgs")
	blocks, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, block := range blocks {
		if err := syncFile(filepath.Join(dir, block.Name()), os.O_WRONLY); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	_ = syncFile(dir, os.O_RDONLY) // for a new block's name; Windows cannot do this
	return nil
}

func syncFile(path string, flag int) error {
	file, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
