package devices

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"

	"github.com/toolfab/toolfab/internal/base/hosts"
	"github.com/toolfab/toolfab/internal/base/rawjson"
	"github.com/toolfab/toolfab/internal/schema"
	"github.com/toolfab/toolfab/internal/service"
)

// addTools defines the tasks. No definition names a host, so every site has the same.
func (s *Service) addTools() {
	const byHost = " The result is by host, and a host that failed has \"error\"."
	yes, no := new(true), new(false)
	commands := texts("commands", `Commands, such as "show version".`)
	add := func(handle service.Handler, d service.Definition) {
		t := service.NewTool(d)
		if d.Name != "get_nornir_hosts" {
			t.ResultGuardrails = redactions()
		}
		if d.Name == "cli" || d.Name == "parse_textfsm" {
			t.Guardrails = commandGuardrails(s.spec.Allow)
		}
		s.tools.Add(schema.Tool{Tool: t, Handle: handle})
	}
	add(s.cfg, service.Definition{
		Name: "cfg", Title: "Configure devices",
		Description: "Apply configuration lines to the network devices that the filters select. It needs a filter, and stops on a host at the first line that is rejected." + byHost,
		InputSchema: input(true, texts("config", "Configuration lines, without those that enter, commit or leave configuration mode."),
			flag("dry_run", "Change nothing: return the lines for each host, and the device's own diff where it has a candidate configuration.")),
		Hints: service.Hints{ReadOnly: no, Destructive: yes, Idempotent: no},
	})
	add(s.cli, service.Definition{
		Name: "cli", Title: "Run commands on devices",
		Description: "Run show commands on the network devices that the filters select, or on all of them." + byHost,
		InputSchema: input(true, commands, flag("dry_run", "Send nothing: return the commands for each host.")),
		Hints:       service.Hints{ReadOnly: no, Destructive: no},
	})
	add(s.listHosts, service.Definition{
		Name: "get_nornir_hosts", Title: "List devices",
		Description: "List the names of the network devices that the filters select, or of all of them.",
		InputSchema: input(false, flag("details", "Give each host's address, port, platform and groups.")),
		Hints:       service.Hints{ReadOnly: yes, OpenWorld: no},
	})
	add(s.parse, service.Definition{
		Name: "parse_textfsm", Title: "Run commands and parse their output",
		Description: "Run show commands on the network devices that the filters select, and turn each output into records with a TextFSM template." + byHost,
		InputSchema: input(true, commands),
		Hints:       service.Hints{ReadOnly: yes},
	})
}

func texts(name, description string) rawjson.Member {
	return rawjson.Member{Name: name, Value: fmt.Appendf(nil, `{"anyOf":[{"type":"array","items":{"type":"string"}},{"type":"string"}],"description":%s}`, rawjson.Quote(description))}
}

func flag(name, description string) rawjson.Member {
	return rawjson.Member{Name: name, Value: fmt.Appendf(nil, `{"type":"boolean","description":%s}`, rawjson.Quote(description))}
}

// input adds the filters to a task's own arguments. It allows no other, as a misspelt filter would select every host.
func input(needsFirst bool, own ...rawjson.Member) json.RawMessage {
	properties := rawjson.Object(own)
	for _, param := range hosts.Params() {
		properties = append(properties, texts(param.Name, param.Description+"."))
	}
	properties = append(properties, flag("FN", "Select the hosts that the other filters do not."))
	object := rawjson.Object{{Name: "type", Value: rawjson.Quote("object")}, {Name: "properties", Value: properties.JSON()}}
	if needsFirst {
		object = object.With("required", rawjson.Marshal([]string{own[0].Name}))
	}
	return object.With("additionalProperties", json.RawMessage("false")).JSON()
}

// linesOf reads a text or a list of texts as lines, less the empty ones. A
// terminal would act on a control character or a ?, so they are refused.
func linesOf(args rawjson.Object, name string) (lines []string, err error) {
	var given []string
	if json.Unmarshal(args.Get(name), &given) != nil {
		given = []string{args.Text(name)}
	}
	for line := range strings.SplitSeq(strings.Join(given, "\n"), "\n") {
		if line = strings.Trim(line, " \t\r"); line == "" {
			continue
		}
		if i := strings.IndexFunc(line, func(r rune) bool { return r == '?' || !unicode.IsPrint(r) }); i >= 0 {
			return nil, fmt.Errorf("%s: line %d has %+q, which a device would act on as it is typed: remove it", name, len(lines)+1, []rune(line[i:])[0])
		}
		lines = append(lines, line)
	}
	if lines == nil {
		return nil, fmt.Errorf("%s: it is empty", name)
	}
	return lines, nil
}

// A task is a call whose arguments have been read.
type task struct {
	site   *site
	hosts  []string
	lines  []string
	dryRun bool
}

// read returns a task, or else a refusal.
func (s *Service) read(req *service.Request, field string) (t task, refusal *service.Reply) {
	args, _ := rawjson.Parse(req.Args)
	t = task{site: s.site.Load(), dryRun: args.True("dry_run")}
	var err error
	if field != "" {
		t.lines, err = linesOf(args, field)
	}
	if err == nil && field == "config" {
		t.lines, err = configLines(t.lines)
	}
	if err == nil {
		t.hosts, err = t.site.selection(req, field == "config")
	}
	if err != nil {
		return t, service.Refuse(service.BadArguments, "invalid arguments for %s: %v", req.Name, err)
	}
	return t, nil
}

func (s *Service) cli(ctx context.Context, req *service.Request) (*service.Reply, error) {
	call, refusal := s.read(req, "commands")
	if refusal != nil {
		return refusal, nil
	}
	return s.onEach(ctx, req, call.site, call.hosts, func(ctx context.Context, t *target) error {
		if call.dryRun {
			t.set("dry_run", rawjson.Quote(strings.Join(call.lines, "\n")))
			return nil
		}
		return s.runAll(ctx, t, call.lines, func(_, output string) (json.RawMessage, error) { return rawjson.Quote(output), nil })
	})
}

// runAll runs commands up to the first that fails, and keeps what value makes of each output.
func (s *Service) runAll(ctx context.Context, t *target, commands []string, value func(command, output string) (json.RawMessage, error)) error {
	return s.pool.use(ctx, t, func(device *session) error {
		for _, command := range commands {
			output, err := device.run(ctx, command)
			if err != nil {
				return err
			}
			result, err := value(command, output)
			if err != nil {
				return err
			}
			name := command
			for n := 2; t.result.Get(name) != nil || name == service.HostError; n++ {
				name = fmt.Sprintf("%s (%d)", command, n)
			}
			t.set(name, result)
		}
		return nil
	})
}

func (s *Service) parse(ctx context.Context, req *service.Request) (*service.Reply, error) {
	call, refusal := s.read(req, "commands")
	if refusal != nil {
		return refusal, nil
	}
	folder, err := openTemplates(s.spec.Templates)
	if err != nil {
		return service.Failure("%v", err), nil
	}
	return s.onEach(ctx, req, call.site, call.hosts, func(ctx context.Context, t *target) (err error) {
		parsers := map[string]parser{}
		for _, command := range call.lines {
			if parsers[command], err = folder.find(t.platform.templates, command); err != nil {
				return err
			}
		}
		return s.runAll(ctx, t, call.lines, func(command, output string) (json.RawMessage, error) {
			// A record has lost the keyword by which a guardrail knows a secret.
			return parsers[command].parse(s.redact(output))
		})
	})
}

func (s *Service) cfg(ctx context.Context, req *service.Request) (*service.Reply, error) {
	call, refusal := s.read(req, "config")
	if refusal != nil {
		return refusal, nil
	}
	return s.onEach(ctx, req, call.site, call.hosts, func(ctx context.Context, t *target) error {
		return s.configure(ctx, t, call.lines, call.dryRun)
	})
}

func (s *Service) listHosts(_ context.Context, req *service.Request) (*service.Reply, error) {
	call, refusal := s.read(req, "")
	if refusal != nil {
		return refusal, nil
	}
	results := map[string]rawjson.Object{}
	for _, name := range call.hosts {
		results[name] = service.HostFailed(errNoSuchHost.Error())
		if d := call.site.byName[name]; d != nil {
			results[name] = rawjson.Object{
				{Name: "hostname", Value: rawjson.Quote(d.Hostname)}, {Name: "port", Value: rawjson.Marshal(d.SSH.Port)},
				{Name: "platform", Value: rawjson.Quote(d.Platform)}, {Name: "groups", Value: rawjson.Marshal(append([]string{}, d.Groups...))},
			}
		}
	}
	if args, _ := rawjson.Parse(req.Args); args.True("details") {
		return service.ByHost(results), nil
	}
	return service.ListHosts(results), nil
}
