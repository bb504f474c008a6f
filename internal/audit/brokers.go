package audit

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
)

func (s *Snapshot) checkBrokers() []Finding {
	// A cluster that is on loopback from end to end is someone's test, and works.
	networked := !isLoopback(hostOf(s.Seed)) ||
		slices.ContainsFunc(s.Brokers, func(b Broker) bool { return !isLoopback(hostOf(b.Address)) })
	racked := slices.ContainsFunc(s.Brokers, func(b Broker) bool { return b.Rack != "" })

	var f findings
	owners := make(map[string]string)
	for _, b := range s.Brokers {
		f.subject = brokerSubject(b.ID)
		if networked && isLoopback(hostOf(b.Address)) {
			f.add(loopbackListener, "advertises "+b.Address, advertiseFix("LISTENER", b.Address))
		}
		f.claim(owners, duplicateAddress, b.Address, advertiseFix("LISTENER", b.Address))
		if racked && b.Rack == "" {
			f.add(rackMissing, "no broker.rack", "broker.rack=RACK")
		}
		s.checkBrokerSettings(&f, b)
	}
	if s.allOnOneRack() {
		f.subject = "cluster"
		f.add(oneRack, "every broker that is up has broker.rack="+s.Brokers[0].Rack, "run brokers on other racks, and "+s.reassign("replicas on different racks"))
	}
	return f.list
}

// claim reports a thing that an earlier subject also has.
func (f *findings) claim(owners map[string]string, r risk, thing, fix string) {
	if owner, taken := owners[thing]; !taken {
		owners[thing] = f.subject
	} else if owner != f.subject {
		f.add(r, fmt.Sprintf("%s, as in %s", thing, owner), fix)
	}
}

func (s *Snapshot) checkBrokerSettings(f *findings, b Broker) {
	switch {
	case errors.Is(b.SettingsErr, kerr.ClusterAuthorizationFailed):
		f.add(unreadSettings, "broker settings: permission denied", s.grant("DescribeConfigs", "--cluster"))
		return
	case b.SettingsErr != nil:
		f.add(silentBroker, b.Address+": "+cause(b.SettingsErr), "check the broker, the network, and its advertised.listeners")
		return
	}
	server := serverCheck{
		settings: settings{findings: f, values: b.Settings},
		brokers:  len(s.Brokers),
		exists:   s.hasTopic,
		change: func(name, value string) string {
			entity := "--entity-default"
			if slices.Contains(b.Overrides, name) {
				entity = fmt.Sprint("--entity-name ", b.ID)
			}
			return s.tool("configs") + alterBrokers + entity + " --add-config " + name + "=" + value
		},
	}
	server.run()
}

func (s *Snapshot) checkDownBrokers() []Finding {
	held := make(map[int32]int)
	for _, t := range s.Topics {
		for _, p := range t.Partitions {
			for _, id := range p.Replicas {
				held[id]++
			}
		}
	}
	var f findings
	for _, id := range slices.Sorted(maps.Keys(held)) {
		if _, up := s.broker(id); !up {
			f.subject = brokerSubject(id)
			f.add(brokerDown, fmt.Sprintf("replicas held: %d", held[id]), "start it or, if it is gone for good, "+s.reassign("other brokers in its place"))
		}
	}
	return f.list
}
