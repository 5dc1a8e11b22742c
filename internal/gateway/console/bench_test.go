package console

import "testing"

func BenchmarkCall(b *testing.B) {
	var h History
	for b.Loop() {
		oneCall(&h)
	}
}
