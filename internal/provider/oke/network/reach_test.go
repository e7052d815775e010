package network

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"

	"github.com/tidepool/tidepool/internal/finding"
)

const (
	endpointRange = "10.0.0.0/28"
	workerRange   = "10.0.128.0/17"
	services      = "all-fra-services-in-oracle-services-network"
)

func in(cidr string, to ports) rule {
	return rule{peer: peer{rangePeer, cidr}, protocol: tcp, to: to}
}

func out(cidr string, to ports) rule {
	r := in(cidr, to)
	r.egress = true
	return r
}

// sound returns two sides with just what registration needs.
func sound() (endpoint, workers side) {
	return side{
			name: "the endpoint", subnet: "api", cidr: netip.MustParsePrefix(endpointRange),
			rules: []rule{in(workerRange, port(6443)), in(workerRange, port(12250)), out(workerRange, port(10250))},
		}, side{
			name: "the workers", subnet: "nodes", cidr: netip.MustParsePrefix(workerRange), private: true,
			rules: []rule{out(endpointRange, port(6443)), out(endpointRange, port(12250)), in(endpointRange, port(10250))},
		}
}

func expect(t *testing.T, found finding.List, fix string) {
	t.Helper()
	if fix == "" && len(found) == 0 {
		return
	}
	if fix == "" || len(found) != 1 || found[0].Code != finding.NetworkUnfit || !strings.Contains(found[0].Fix, fix) {
		t.Errorf("want only the fix %q, got %+v", fix, found)
	}
}

func TestEachMissingRuleIsNamedWithItsSubnetAndPort(t *testing.T) {
	for i, fix := range []string{
		"api a stateful ingress rule from 10.0.128.0/17 for TCP 6443",
		"api a stateful ingress rule from 10.0.128.0/17 for TCP 12250",
		"api a stateful egress rule to 10.0.128.0/17 for TCP 10250",
		"nodes a stateful egress rule to 10.0.0.0/28 for TCP 6443",
		"nodes a stateful egress rule to 10.0.0.0/28 for TCP 12250",
		"nodes a stateful ingress rule from 10.0.0.0/28 for TCP 10250",
	} {
		endpoint, workers := sound()
		expect(t, checkPorts(endpoint, workers), "")
		at := []*side{&endpoint, &workers}[i/3]
		at.rules = slices.Delete(at.rules, i%3, i%3+1)
		expect(t, checkPorts(endpoint, workers), fix)
	}
}

func TestAPortIsOpenOnlyWhenRulesCoverEveryWorker(t *testing.T) {
	with := func(change func(*rule)) rule {
		r := in(workerRange, port(6443))
		change(&r)
		return r
	}
	stateless := with(func(r *rule) { r.stateless = true })
	reply := rule{egress: true, stateless: true, peer: peer{rangePeer, workerRange}, protocol: tcp, from: port(6443)}
	for name, c := range map[string]struct {
		rules []rule
		open  bool
	}{
		"a wider range":             {[]rule{in(anywhere, port(6443))}, true},
		"a range of ports":          {[]rule{in(workerRange, ports{6000, 7000})}, true},
		"all protocols":             {[]rule{{peer: peer{rangePeer, "10.0.0.0/16"}, protocol: anyProtocol}}, true},
		"ranges that add up":        {[]rule{in("10.0.128.0/18", ports{}), in("10.0.192.0/19", ports{}), in("10.0.224.0/19", ports{})}, true},
		"the workers' group":        {[]rule{with(func(r *rule) { r.peer = peer{groupPeer, "ours"} })}, true},
		"stateless with replies":    {[]rule{stateless, reply}, true},
		"half of the workers":       {[]rule{in("10.0.128.0/18", port(6443))}, false},
		"one worker":                {[]rule{in("10.0.128.9/32", port(6443))}, false},
		"the next port":             {[]rule{in(workerRange, port(6444))}, false},
		"IPv6":                      {[]rule{in("::/0", port(6443))}, false},
		"the other direction":       {[]rule{out(workerRange, port(6443))}, false},
		"UDP":                       {[]rule{with(func(r *rule) { r.protocol = udp })}, false},
		"another group":             {[]rule{with(func(r *rule) { r.peer = peer{groupPeer, "theirs"} })}, false},
		"the port as a source port": {[]rule{with(func(r *rule) { r.from, r.to = r.to, ports{} })}, false},
		"stateless without replies": {[]rule{stateless}, false},
		"stateless over stateful":   {[]rule{in(anywhere, ports{}), stateless}, false},
	} {
		endpoint, workers := sound()
		workers.groups = []string{"ours"}
		endpoint.rules = append(endpoint.rules[1:], c.rules...)
		if found := checkPorts(endpoint, workers); (len(found) == 0) != c.open {
			t.Errorf("%s: want open %v, got %+v", name, c.open, found)
		}
	}
}

func TestASecurityListIsReadInBothDirections(t *testing.T) {
	endpoint, workers := sound()
	endpoint.rules = listRules(core.SecurityList{
		IngressSecurityRules: []core.IngressSecurityRule{{
			Protocol: common.String("6"), Source: common.String(workerRange),
			TcpOptions: &core.TcpOptions{DestinationPortRange: &core.PortRange{Min: common.Int(6443), Max: common.Int(6443)}},
		}},
		EgressSecurityRules: []core.EgressSecurityRule{{Protocol: common.String("all"), Destination: common.String(anywhere)}},
	})
	expect(t, checkPorts(endpoint, workers), "ingress rule from 10.0.128.0/17 for TCP 12250")
}

func route(to, gateway string) []core.RouteRule {
	return []core.RouteRule{{Destination: &to, NetworkEntityId: common.String("ocid1." + gateway + ".oc1..a")}}
}

func TestWorkersNeedAWayToOracleAndAPublicEndpointNeedsTheInternet(t *testing.T) {
	internet, nat := route(anywhere, "internetgateway"), route(anywhere, "natgateway")
	for _, c := range []struct {
		endpoint, workers []core.RouteRule
		public            bool
		fix               string
	}{
		{internet, nat, true, ""},
		{nat, route(services, "servicegateway"), false, ""},
		{internet, nil, true, "to a NAT gateway"},
		{internet, internet, true, "to a NAT gateway"},
		{internet, route("oci-fra-objectstorage", "servicegateway"), true, "to a NAT gateway"},
		{nat, nat, true, "public: false"},
	} {
		endpoint, workers := sound()
		endpoint.routes, workers.routes = c.endpoint, c.workers
		if c.fix == "" {
			expect(t, checkRoutes(endpoint, workers, c.public), "egress rule to all of the region's services")
		}
		workers.rules = append(workers.rules, out(anywhere, port(443)))
		expect(t, checkRoutes(endpoint, workers, c.public), c.fix)
	}
}

func TestTidepoolsOwnRulesPassTheCheck(t *testing.T) {
	endpoint, workers := sound()
	endpoint.groups, workers.groups = []string{"e"}, []string{"w"}
	endpoint.rules, workers.rules = traffic("e", "w", services, "10.0.64.0/18", []string{"192.0.2.0/24"})
	expect(t, checkPorts(endpoint, workers), "")
	stranger := side{cidr: netip.MustParsePrefix("198.51.100.7/32")}
	if endpoint.connects(false, stranger, apiPort) || !endpoint.connects(false, side{cidr: netip.MustParsePrefix("192.0.2.7/32")}, apiPort) {
		t.Error("the API is not open to exactly the allowed range")
	}
}

func TestSubnetsAreApartAndInsideEveryAcceptedRange(t *testing.T) {
	for bits := 8; bits <= 32; bits++ {
		whole := netip.PrefixFrom(netip.MustParseAddr("10.0.0.0"), bits)
		ranges, err := divide(whole.String())
		if (err == nil) != (bits >= 16 && bits <= 26) {
			t.Fatalf("%s: %v", whole, err)
		}
		for name, a := range ranges {
			for other, b := range ranges {
				if name != other && a.Overlaps(b) || !whole.Contains(a.Addr()) || a.Bits() <= bits {
					t.Errorf("%s is divided into %v", whole, ranges)
				}
			}
		}
	}
}
