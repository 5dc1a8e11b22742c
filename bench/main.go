// Command bench measures the gateway and the client beside a floor, a baseline
// and whichever peers are on PATH. Everything runs on loopback, the contenders
// take turns, and every reply is checked. Run it from the repository's root:
//
//	.ci/peers go run ./bench
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"time"
)

type settings struct {
	rounds int
	turn   time.Duration
	soak   time.Duration
	only   string
	// before is another build of toolfab to measure beside this one, or "".
	before string
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run() error {
	var s settings
	flag.IntVar(&s.rounds, "rounds", 5, "rounds to take the median of")
	flag.DurationVar(&s.turn, "turn", time.Second, "length of one contender's turn")
	flag.StringVar(&s.only, "only", "", "measure only the contenders whose names match this `pattern`, and the floor")
	flag.StringVar(&s.before, "before", "", "also relay through this other toolfab `binary`, such as the last release")
	flag.DurationVar(&s.soak, "soak", 30*time.Second, "length of each of the soak's two runs")
	parts := flag.String("parts", "relay,scale,commands", "what to measure; soak is a part too, and needs nginx and Linux")
	binary := flag.String("binary", "", "measure this toolfab `binary`, instead of building one as a release is built")
	role := flag.String("role", "", "be one of the benchmark's own servers")
	flag.Parse()
	if *role != "" {
		return play(*role, flag.Args())
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	l, err := newLab(ctx, *binary)
	if err != nil {
		return err
	}
	defer l.close()
	for _, part := range []struct {
		name    string
		measure func(context.Context, *lab, settings) error
	}{{"relay", measureRelays}, {"scale", measureScale}, {"commands", measureCommands}, {"soak", soak}} {
		if slices.Contains(strings.Split(*parts, ","), part.name) {
			if err := part.measure(ctx, l, s); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

func median[T float64 | time.Duration](values []T) T { return quantile(values, 0.5) }

func quantile[T float64 | time.Duration](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)))]
}

func row(cells ...string) { fmt.Println("|", strings.Join(cells, " | "), "|") }

func table(title string, columns ...string) {
	fmt.Printf("\n%s\n\n", title)
	row(columns...)
	fmt.Println(strings.Repeat("|---", len(columns)) + "|")
}
