package devices

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/toolfab/toolfab/internal/base/rawjson"
)

// A change is configuration lines on their way to one device. Nothing repeats one.
type change struct {
	*session
	lines  []string
	dryRun bool
	// enter is the command that starts it, and pending means that the device may
	// hold a candidate that was neither committed nor discarded.
	enter   string
	pending bool

	// accepted counts the lines that the device took, and applied those that are in effect.
	accepted, applied int
	output            []string
	diff              *string
}

// configLines drops comments, and what cfg sends by itself: a configure terminal
// at the start, and an end or a commit at the end.
func configLines(lines []string) ([]string, error) {
	if slices.ContainsFunc(lines, opensBanner) {
		return nil, errors.New("config: a banner of several lines gives no prompt between them: write it on one line")
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.ContainsAny(strings.TrimSpace(line)[:1], "!#") })
	for len(lines) > 0 && slices.Contains([]string{"end", "commit"}, strings.TrimSpace(lines[len(lines)-1])) {
		lines = lines[:len(lines)-1]
	}
	if len(lines) > 0 && entersConfiguration(lines[0]) {
		lines = lines[1:]
	}
	if len(lines) == 0 {
		return nil, errors.New("config: it has no statement")
	}
	if i := slices.Index(lines, "end"); i >= 0 {
		return nil, fmt.Errorf("config: %q comes after end, and cfg sends nothing outside configuration mode: remove the end, or the lines after it", lines[i+1])
	}
	return lines, nil
}

func entersConfiguration(line string) bool {
	words := strings.Fields(line)
	return isConfigure(line) && len(words) == 2 && abbreviates(words[1], "terminal", 1)
}

func isConfigure(line string) bool {
	return abbreviates(strings.Fields(line)[0], "configure", len("conf"))
}

func isCommit(line string) bool {
	return abbreviates(strings.Fields(line)[0], "commit", len("com"))
}

func abbreviates(word, whole string, shortest int) bool {
	return len(word) >= shortest && strings.HasPrefix(whole, strings.ToLower(word))
}

// opensBanner reports whether a line starts a banner, and lacks the delimiter that ends it.
func opensBanner(line string) bool {
	words := strings.Fields(line)
	if len(words) < 2 || words[0] != "banner" || !slices.Contains([]string{"motd", "login", "exec", "incoming"}, words[1]) {
		return false
	}
	text := strings.Join(words[2:], " ")
	isFRR := len(words) > 2 && slices.Contains([]string{"default", "line", "file"}, words[2])
	return text == "" || !isFRR && !strings.Contains(text[1:], text[:1])
}

// configure is the task cfg, for one host.
func (s *Service) configure(ctx context.Context, t *target, lines []string, dryRun bool) error {
	p := t.platform
	if dryRun {
		t.set("dry_run", rawjson.Quote(strings.Join(lines, "\n")))
	} else {
		t.set("applied", rawjson.Marshal(0))
	}
	if p.enter == "" {
		return fmt.Errorf("cfg is not offered for the platform %s", t.SSH.Platform)
	}
	if i := slices.IndexFunc(lines, isCommit); i >= 0 && p.commit != "" {
		return fmt.Errorf("line %d is a commit, so nothing was sent: leave it out, as cfg commits all the lines or none", i+1)
	}
	// The prompt would still be one of configuration mode, but the lines would no longer wait for the commit.
	if i := slices.IndexFunc(lines, isConfigure); i >= 0 && p.hasSessions() {
		return fmt.Errorf("line %d would leave the configuration session, so nothing was sent: leave it out", i+1)
	}
	if dryRun && p.commit == "" {
		return nil
	}
	if dryRun {
		if i := p.unstageable(lines); i >= 0 {
			t.set("note", rawjson.Quote(fmt.Sprintf("There is no diff: line %d might act before a commit, so nothing was sent.", i+1)))
			return nil
		}
	}
	return s.pool.use(ctx, t, func(device *session) error {
		c := &change{session: device, lines: lines, dryRun: dryRun}
		c.enter = strings.ReplaceAll(p.enter, sessionName, "toolfab-"+strings.ToLower(rand.Text()[:10]))
		err := c.run(ctx)
		if c.pending && p.hasSessions() {
			s.aborting.Go(func() { s.abort(context.WithoutCancel(ctx), t, c.enter) })
		}
		if !dryRun {
			t.set("applied", rawjson.Marshal(c.applied))
			s.log.Info("sent configuration", "host", t.Name, "applied", c.applied, "lines", len(lines), "failed", err != nil)
		}
		if c.diff != nil {
			t.set("diff", rawjson.Quote(*c.diff))
		}
		if c.output != nil {
			t.set("output", rawjson.Quote(strings.Join(c.output, "\n")))
		}
		return err
	})
}

// abort discards a named session, which outlasts its connection and of which a
// device holds only a few. The call may have ended, so it does not wait for this.
func (s *Service) abort(ctx context.Context, t *target, enter string) {
	const patience = 15 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	err := s.pool.use(ctx, &target{Device: t.Device, platform: t.platform, meter: unasked()}, func(device *session) error {
		c := &change{session: device, enter: enter}
		if err := c.begin(ctx); err != nil {
			return err
		}
		if c.discard(ctx); c.pending {
			return errors.New("it did not leave configuration mode")
		}
		return nil
	})
	if err != nil {
		s.log.Warn("a configuration session may be left pending: abort it on the device", "host", t.Name, "session", enter, "error", t.scrubber().Text(err.Error()))
	}
}

func (c *change) begin(ctx context.Context) error {
	output, err := c.send(ctx, c.enter, c.anyPrompt)
	if c.pending = err != nil || c.configuring(); err != nil {
		return fmt.Errorf("%q: %w. No line was sent", c.enter, err)
	} else if !c.configuring() {
		return fmt.Errorf("%q was rejected, so no line was sent: check the user's rights and the enable secret. %s", c.enter, lastLine(output))
	}
	return nil
}

func (c *change) run(ctx context.Context) error {
	p := c.platform
	if err := c.begin(ctx); err != nil {
		return err
	}
	err := c.sendLines(ctx)
	if p.commit != "" {
		return c.conclude(ctx, err)
	}
	c.applied = c.accepted
	c.exit(ctx, p.leave)
	switch {
	case err == nil:
		return nil
	case c.applied == 0:
		return fmt.Errorf("%w. No other line was sent", err)
	}
	return fmt.Errorf("%w. %d of %d lines were applied, and remain", err, c.applied, len(c.lines))
}

func (c *change) configuring() bool { return c.at("configuration") }

func (c *change) sendLines(ctx context.Context) error {
	for i, line := range c.lines {
		if !c.configuring() {
			return fmt.Errorf("line %d left configuration mode, so the rest was not sent", i)
		}
		if ctx.Err() != nil {
			return fmt.Errorf("stopped before line %d: %w", i+1, context.Cause(ctx))
		}
		output, err := c.send(ctx, line, c.anyPrompt)
		if err != nil && c.platform.commit == "" {
			return fmt.Errorf("line %d, %q, got no answer and may have taken effect: %w", i+1, line, err)
		} else if err != nil {
			return fmt.Errorf("line %d, %q, got no answer: %w", i+1, line, err)
		}
		if reason := c.rejection(output); reason != "" {
			return fmt.Errorf("line %d, %q, was rejected: %s", i+1, line, strings.TrimSuffix(reason, "."))
		}
		if c.accepted++; output != "" {
			c.output = append(c.output, output)
		}
	}
	return nil
}

// conclude commits a candidate, or discards it after a failure and in a dry run.
func (c *change) conclude(ctx context.Context, err error) error {
	if err == nil && !c.configuring() {
		err = fmt.Errorf("line %d left configuration mode", len(c.lines))
	}
	if err == nil {
		err = c.compare(ctx)
	}
	if err == nil && !c.dryRun {
		if err = context.Cause(ctx); err == nil {
			return c.commit(ctx)
		}
	}
	c.discard(ctx)
	if err != nil {
		return fmt.Errorf("%w. Nothing was committed", err)
	}
	return nil
}

func (c *change) compare(ctx context.Context) (err error) {
	var diff string
	for command := range strings.SplitSeq(c.platform.diff, "\n") {
		if diff, err = c.send(ctx, command, c.anyPrompt); err != nil {
			return fmt.Errorf("%q: %w", command, err)
		}
	}
	// A line of a diff may quote anything, but a refusal is all that is printed.
	if reason := c.rejection(diff); reason != "" && reason == strings.Trim(diff, " ^\n") {
		return errors.New("it gave no diff: " + reason)
	}
	c.diff = &diff
	return nil
}

func (c *change) commit(ctx context.Context) error {
	output, err := c.send(ctx, c.platform.commit, c.anyPrompt)
	if err != nil {
		return fmt.Errorf("the commit got no answer and may have taken effect, so check before you repeat it: %w", err)
	}
	if output != "" {
		c.output = append(c.output, output)
	}
	if reason := c.rejection(output); reason != "" {
		c.discard(ctx)
		return fmt.Errorf("the commit was rejected: %s. Nothing was committed", reason)
	}
	c.applied, c.pending = c.accepted, false
	c.exit(ctx, c.platform.leave)
	return nil
}

func (c *change) discard(ctx context.Context) {
	if c.configuring() {
		c.exit(ctx, c.platform.discard)
		c.pending = c.prompt == "" || c.configuring()
	}
}

// exit leaves configuration mode. If it cannot, the pool closes the connection.
func (c *change) exit(ctx context.Context, commands []string) {
	for _, command := range commands {
		if c.configuring() {
			_, _ = c.send(ctx, command, c.anyPrompt)
		}
	}
}
