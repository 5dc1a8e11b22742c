package devices

import (
	"strings"
	"testing"
	"time"

	"github.com/toolfab/toolfab/internal/inventory"
)

type silence struct{ strings.Builder }

func (*silence) Close() error { return nil }

// Each platform's patterns must tell its two modes apart, at the end of the text only.
func TestPrompts(t *testing.T) {
	prompts := map[string][2]string{
		"cisco_iosxe": {"R1#", "R1(config-if)#"}, "cisco_nxos": {"R1# ", "R1(config-if)# "}, "aruba_wlc": {"(R1) #", "(R1) (config) #"},
		"ruijie_rjos": {"R1#", "R1(config)#"}, "cumulus_vtysh": {"R1# ", "R1(config-router-af)# "},
		"cisco_iosxr": {"RP/0/RP0/CPU0:R1#", "RP/0/RP0/CPU0:R1(config-if)#"}, "arista_eos": {"R1#", "R1(config-s-toolfa-if-Et1)#"},
		"juniper_junos": {"ann@R1> ", "[edit]\nann@R1# "},
		"nokia_srl":     {"--{ running }--[  ]--\nA:R1# ", "--{ * candidate private private-ann }--[ interface e1 ]--\nA:R1# "},
		"nokia_sros":    {"[/]\nA:ann@R1# ", "*(ex)[/configure router]\nA:ann@R1# "}, "vyatta_vyos": {"ann@R1:~$ ", "ann@R1# "},
		"hp_comware": {"<R1>", "[R1-vlan10]"}, "huawei_vrp": {"<R1>", "[R1-GigabitEthernet0/0/1]"}, "paloalto_panos": {"ann@R1> ", "ann@R1# "},
		"ipinfusion_ocnos": {"R1#", "R1(config)#"}, "nokia_sros_classic": {"A:R1# "},
	}
	for _, p := range platforms() {
		s, err := newSession(&shell{strings.NewReader(""), new(silence), new(silence)}, inventory.SSH{}, &p, time.Second)
		if err != nil {
			t.Fatal(p.definition, err)
		}
		s.close()
		home, config := prompts[p.definition][0], prompts[p.definition][1]
		s.prompt = strings.TrimSpace(home)
		s.settle()
		if !s.at(s.workingLevel()) || !s.ownPrompt.MatchString("x\n"+home) || s.anyPrompt.MatchString(home+"\n") {
			t.Errorf("%s misreads %q", p.definition, home)
		}
		if c := (change{session: s}); p.enter != "" {
			atHome := c.configuring()
			if s.prompt = strings.TrimSpace(config); atHome || !c.configuring() || !s.anyPrompt.MatchString("x\n"+config) {
				t.Errorf("%s does not tell %q from %q", p.definition, config, home)
			}
		}
	}
}
