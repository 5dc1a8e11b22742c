package hosts

import (
	"strings"
	"testing"
)

func TestSelect(t *testing.T) {
	all := []Host{
		{"R2", "192.0.2.130", "arista_eos", []string{"west"}, ""},
		{"R1", "192.0.2.1", "cisco_ios", []string{"core", "east"}, ""},
		{"R11", "2001:db8::1", "cisco_nxos", []string{"east"}, ""},
		{"SW1", "sw1.example", "juniper_junos", nil, ""},
	}
	for args, want := range map[string]string{
		``:                                       "R1 R11 R2 SW1",
		`{"FB":null,"FN":false,"other":1}`:       "R1 R11 R2 SW1",
		`{"FB":"R?"}`:                            "R1 R2",
		`{"FB":"R[2-3], SW*"}`:                   "R2 SW1",
		`{"FC":["W","11"]}`:                      "R11 SW1",
		`{"FC":"W,"}`:                            "SW1",
		`{"FR":"1{2,3}$"}`:                       "R11",
		`{"FL":"R1, R2"}`:                        "R1 R2",
		`{"FL":"R1, SW2"}`:                       `no host matches FL="SW2". Did you mean: SW1, R2?`,
		`{"FL":"R1,alpha,omega","FN":true}`:      `no host matches FL="alpha", FL="omega": get_nornir_hosts lists the hosts`,
		`{"FB":"*","FX":"SW2"}`:                  `no host matches FX="SW2". Did you mean: SW1, R2?`,
		`{"FG":"west,cor"}`:                      `no host matches FG="cor". Did you mean: core?`,
		`{"FL":"R1,R2","FG":"west","FX":"lab*"}`: "R2",
		`{"FL":["_all_"],"FX":"R1*"}`:            "R2 SW1",
		`{"FG":"east","FM":"*_ios"}`:             "R1",
		`{"FH":"*.example"}`:                     "SW1",
		`{"FP":"192.0.2.0/25,2001:db8::/32"}`:    "R1 R11",
		`{"FP":"192.0.2.130"}`:                   "R2",
		`{"FG":"east","FB":"R1","FN":true}`:      "R11 R2 SW1",
		`{"FB":"r1"}`:                            `no host matches FB="r1": get_nornir_hosts lists the hosts`,
		`{"FN":true}`:                            "no host matches FN=true: get_nornir_hosts lists the hosts",
		`{"FB":""}`:                              "FB: it is empty: give a pattern, or leave it out",
		`{"FX":[]}`:                              "FX: it is empty: give a pattern, or leave it out",
		`{"FL":[1]}`:                             "FL: give a string or a list of strings",
		`{"FN":"yes"}`:                           "FN: give true or false",
		`{"FP":"east"}`:                          `FP: "east" is no IP prefix: write one such as 192.0.2.0/24`,
		`{"FR":"("}`:                             "FR: error parsing regexp: missing closing ): `(` (the syntax is RE2's)",
	} {
		var selected []string
		f, err := ParseFilter([]byte(args))
		if err == nil {
			selected, err = f.Select(append(all, all[0]))
		}
		got := strings.Join(selected, " ")
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", args, got, want)
		}
	}
}
