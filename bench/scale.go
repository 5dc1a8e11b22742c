package main

import (
	"context"
	"fmt"
	"time"
)

// measureScale reports what ten times the input costs the gateway. The floor's
// ratio shows how much of that is the machine's and the load's own.
func measureScale(ctx context.Context, l *lab, s settings) error {
	table("Ten times the input, 2026-07-28 client", "Input", "Median latency", "With ten times", "Ratio", "The floor's ratio", "Peak memory", "With ten times")
	for _, pair := range [][2]work{
		{{title: "1,000 tools listed", callers: 1, tools: listedTools}, {callers: 1, tools: 10 * listedTools}},
		{{title: "16 callers", callers: 16}, {callers: 160}},
		{{title: "1 MB result", callers: 1, megabytes: 1}, {callers: 1, megabytes: 10}},
	} {
		var costs [2]cost
		for i, w := range pair {
			var err error
			if costs[i], err = l.cost(ctx, w, s); err != nil {
				return err
			}
		}
		one, ten := costs[0], costs[1]
		row(pair[0].title, fmt.Sprintf("%.2f ms", one.latency), fmt.Sprintf("%.2f ms", ten.latency),
			fmt.Sprintf("%.1f", ten.latency/one.latency), fmt.Sprintf("%.1f", ten.floor/one.floor), one.peak, ten.peak)
	}
	return nil
}

// A cost has the median latencies of the gateway and the floor, in milliseconds.
type cost struct {
	latency, floor float64
	peak           string
}

// cost runs one work on a new gateway and a new floor, in turn.
func (l *lab) cost(ctx context.Context, w work, s settings) (cost, error) {
	defer l.stopAfter(len(l.running))
	upstream, err := l.startUpstream(ctx, max(w.tools, listedTools))
	if err != nil {
		return cost{}, err
	}
	gateway, floor := &contender{name: "toolfab", prefix: toolfabPrefix}, &contender{name: "floor"}
	for c, commandFor := range map[*contender]func(address, port string) []string{
		gateway: l.serve(l.toolfab, fmt.Sprintf("services: {up: {url: %q}}", upstream)), floor: l.floor(upstream),
	} {
		address := freeAddress()
		command := commandFor(address, "")
		if c.process, err = l.start(ctx, address, command[0], command[1:]...); err != nil {
			return cost{}, err
		}
		c.url = "http://" + address + "/mcp"
		if err := c.warm(ctx); err != nil {
			return cost{}, err
		}
	}
	latencies := map[*contender][]time.Duration{}
	for range s.rounds {
		for _, c := range []*contender{gateway, floor} {
			t, err := load(ctx, c, stateless, w, s.turn/2)
			if err != nil {
				return cost{}, err
			}
			latencies[c] = append(latencies[c], t.latencies...)
		}
	}
	return cost{milliseconds(median(latencies[gateway])), milliseconds(median(latencies[floor])), memory(gateway.process, "VmHWM")}, nil
}
