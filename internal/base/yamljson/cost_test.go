package yamljson

import (
	"bytes"
	"fmt"
	"runtime"
	"testing"
)

func liveBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The estimate must follow the parser: too low lets a process be killed, and too high refuses what would fit.
func TestCostIsCloseToTheMemoryHeld(t *testing.T) {
	for name, entry := range map[string]string{
		"operations": "/items/%d:\n  get:\n    description: Lists the items of one shop, newest first.\n    parameters:\n    - name: page\n      in: query\n      schema:\n        type: integer\n",
		"flow":       "k%d: {a: [1,2,3,4,5,6,7,8], 'b':{\"c\":[[x]]}}\n",
		"lists":      "k%d:\n- a\n- - b\n  - c\n-\n",
		"prose":      "k%d: |\n  A long description at https://docs.example/a-page that goes on for a while, and says\n  little that a program could use. It is the larger part of many a real document.\n",
	} {
		var text bytes.Buffer
		for i := range 2000 {
			fmt.Fprintf(&text, entry, i)
		}
		before := liveBytes()
		root, err := Parse(text.Bytes(), 10)
		if err != nil {
			t.Fatal(err)
		}
		encoded := Encode(root)
		held := liveBytes() - before + int64(text.Len())
		runtime.KeepAlive([]any{root, encoded})
		if cost := Cost(text.Bytes()); cost < held || cost > held*3/2 {
			t.Errorf("%s: %d bytes of text held %d, and the estimate is %d", name, text.Len(), held, cost)
		}
	}
}
