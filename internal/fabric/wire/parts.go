package wire

import "github.com/toolfab/toolfab/internal/base/rawjson"

// A Message is the bytes of a request, a notice or an outcome. It is in parts,
// so that its bulk is copied only into the frames that carry it.
type Message [][]byte

// bulk is the size from which a value is worth a part of its own.
const bulk = 4 << 10

// withObject is the message of head, which it appends to, and then an object.
func withObject(head []byte, o rawjson.Object) (m Message) {
	if o.Size() < bulk {
		return Message{o.Append(head)}
	}
	opening := byte('{')
	for _, member := range o {
		head, opening = append(rawjson.AppendQuote(append(head, opening), member.Name), ':'), ','
		if len(member.Value) < bulk {
			head = append(head, member.Value...)
		} else {
			m, head = append(m, head, member.Value), nil
		}
	}
	return append(m, append(head, '}'))
}

func (m Message) size() (n int) {
	for _, part := range m {
		n += len(part)
	}
	return n
}

// appendRange appends the bytes from one offset up to another, or to the end.
func (m Message) appendRange(data []byte, from, to int) []byte {
	for _, part := range m {
		within := func(offset int) int { return min(max(offset, 0), len(part)) }
		data = append(data, part[within(from):within(to)]...)
		from, to = from-len(part), to-len(part)
	}
	return data
}
