package results

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

const (
	// maxChunk is near the size of a page, as a chunk is read whole.
	maxChunk = 32 << 10
	// numberSize is that of the big-endian number that starts each chunk.
	numberSize = 4
	// parallelReads hides the round trips of a long read.
	parallelReads = 16
)

var errDamaged = errors.New("the stored result is damaged: call the tool again")

// A layout describes an object whose text can be read in ranges. The object is
// the result's text and then its JSON, cut into numbered chunks.
type layout struct {
	// Chunk is how many bytes follow the number in each chunk but the last.
	Chunk int `json:"chunk"`
	// Text is the size of the text.
	Text int `json:"text"`
	// Gap is where the text was cut out of the JSON, so as not to be stored
	// twice. It is absent if the JSON spells the text in another way.
	Gap *int `json:"gap,omitempty"`
	// Quoted says that the text stood there as a JSON string.
	Quoted bool `json:"quoted,omitempty"`
}

// pack lays a result out in chunks of the given size, numbers included.
func pack(result []byte, text string, chunkSize int) (*layout, []byte) {
	l := &layout{Chunk: chunkSize - numberSize, Text: len(text)}
	before, after, found := bytes.Cut(result, rawjson.Quote(text))
	l.Quoted = found
	if !found {
		before, after, found = bytes.Cut(result, []byte(text))
	}
	if found {
		l.Gap = new(len(before))
	}
	content := slices.Concat([]byte(text), before, after)
	object := make([]byte, 0, len(content)+(len(content)/l.Chunk+1)*numberSize)
	for chunk := range slices.Chunk(content, l.Chunk) {
		object = append(binary.BigEndian.AppendUint32(object, uint32(len(object)/chunkSize)), chunk...)
	}
	return l, object
}

// unpack returns the result that [pack] was given.
func (l *layout) unpack(object []byte) ([]byte, error) {
	content := make([]byte, 0, len(object))
	for chunk := range slices.Chunk(object, numberSize+l.Chunk) {
		content = append(content, chunk[min(numberSize, len(chunk)):]...)
	}
	if l.Text > len(content) || l.Gap != nil && l.Text+*l.Gap > len(content) {
		return nil, errDamaged
	}
	text, rest := content[:l.Text], content[l.Text:]
	if l.Gap == nil {
		return rest, nil
	}
	if l.Quoted {
		text = rawjson.Quote(string(text))
	}
	return slices.Concat(rest[:*l.Gap], text, rest[*l.Gap:]), nil
}

// A cursor is a chunk of an object, and the lowest place in the object store's
// stream that it can have.
type cursor struct {
	subject  string // of all the object's chunks
	number   int
	sequence uint64
}

// seek moves on to a chunk and reads it. That takes one read if the chunks are
// adjacent. If other gateways wrote between them, it lands on an earlier chunk,
// whose number says how much further to go.
func (c *cursor) seek(ctx context.Context, stream jetstream.Stream, number int) ([]byte, error) {
	for {
		m, err := stream.GetMsg(ctx, c.sequence+uint64(number-c.number), jetstream.WithGetMsgSubject(c.subject))
		if err != nil {
			return nil, err
		} else if len(m.Data) <= numberSize {
			return nil, errDamaged
		}
		c.number, c.sequence = int(binary.BigEndian.Uint32(m.Data)), m.Sequence
		if c.number == number {
			return m.Data[numberSize:], nil
		} else if c.number > number {
			return nil, errUnknown // the chunk has expired
		}
	}
}

// read joins the chunks from first to last, and leaves the cursor on the first.
func (c *cursor) read(ctx context.Context, stream jetstream.Stream, first, last int) (data []byte, err error) {
	chunks := make([][]byte, last-first+1)
	if chunks[0], err = c.seek(ctx, stream, first); err != nil {
		return nil, err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := 1; i < len(chunks); i++ {
		own := *c
		group.Go(func() (err error) {
			chunks[i], err = own.seek(ctx, stream, first+i)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return slices.Concat(chunks...), nil
}
