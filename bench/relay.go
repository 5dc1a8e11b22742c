package main

import (
	"context"
	"fmt"
	"slices"
	"time"
)

// measureRelays compares each contender's throughput with the floor's in the
// same round, then reports latency and memory.
func measureRelays(ctx context.Context, l *lab, s settings) error {
	defer l.stopAfter(len(l.running))
	contenders, err := l.contenders(ctx, s)
	if err != nil {
		return err
	}
	works := []work{
		{title: "Small call, 16 callers", callers: 16},
		{title: "1 MB result, 4 callers", callers: 4, megabytes: 1},
		{title: "tools/list of 1,000, 4 callers", callers: 4, tools: listedTools},
	}
	for _, e := range []era{stateless, session} {
		speakers := slices.DeleteFunc(slices.Clone(contenders), func(c *contender) bool { return !slices.Contains(c.eras, e) })
		cells := map[*contender][]string{}
		for _, w := range works {
			if err := compare(ctx, speakers, e, w, s, cells); err != nil {
				return err
			}
		}
		table("Share of the floor's throughput (replies a second), "+string(e)+" client", "Relay", works[0].title, works[1].title, works[2].title, "One caller: p50, p99")
		for _, c := range speakers {
			one, err := load(ctx, c, e, work{callers: 1}, s.turn)
			if err != nil {
				return err
			}
			latency := fmt.Sprintf("%.2f ms, %.2f ms", milliseconds(median(one.latencies)), milliseconds(quantile(one.latencies, 0.99)))
			row(slices.Concat([]string{c.name}, cells[c], []string{latency})...)
		}
	}
	table("Resident memory of the relay's process", "Relay", "Idle", "Of that, data", "Peak")
	for _, c := range contenders {
		row(c.name, c.idle, c.idleData, memory(c.process, "VmHWM"))
	}
	return nil
}

func compare(ctx context.Context, contenders []*contender, e era, w work, s settings, cells map[*contender][]string) error {
	rates, shares := map[*contender][]float64{}, map[*contender][]float64{}
	for round := range s.rounds {
		for _, c := range contenders {
			t, err := load(ctx, c, e, w, s.turn)
			if err != nil {
				return fmt.Errorf("%s, %s: %w", c.name, w.title, err)
			}
			rates[c] = append(rates[c], t.rate)
			shares[c] = append(shares[c], t.rate/rates[contenders[0]][round])
		}
	}
	for _, c := range contenders {
		cells[c] = append(cells[c], fmt.Sprintf("%.2f (%.0f)", median(shares[c]), median(rates[c])))
	}
	return nil
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }
