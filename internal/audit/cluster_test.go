package audit

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"
)

func topicOn(name string, partitions, replicas int32) Topic {
	t := Topic{Name: name, Settings: map[string]string{MinISRName: "2", UncleanName: "false"}}
	for p := range partitions {
		var ids []int32
		for r := range replicas {
			ids = append(ids, (p+r)%3)
		}
		t.Partitions = append(t.Partitions, Partition{ID: p, Leader: ids[0], Replicas: ids, ISR: slices.Clone(ids)})
	}
	return t
}

// wellSet has three brokers, and the topic "t" first.
func wellSet() *Snapshot {
	s := &Snapshot{Seed: "k0:9092", Topics: []Topic{topicOn("t", 6, 3), topicOn(offsetsTopic, 3, 3)}}
	for id := range int32(3) {
		s.Brokers = append(s.Brokers, Broker{ID: id, Address: fmt.Sprintf("k%d:9092", id), Settings: map[string]string{
			lagName: "30000", defaultReplicasName: "3", MinISRName: "2", UncleanName: "false",
			offsetsReplicasName: "3", txnReplicasName: "3", txnMinISRName: "2",
		}})
	}
	return s
}

func summary(all []Finding) string {
	var lines []string
	for _, f := range all {
		lines = append(lines, f.Check+" of "+f.Subject)
	}
	slices.Sort(lines)
	return strings.Join(lines, "; ")
}

func TestEachFaultGivesItsFindingAndNoOther(t *testing.T) {
	racks := func(names ...string) func(*Snapshot) {
		return func(s *Snapshot) {
			for i, name := range names {
				s.Brokers[i].Rack = name
			}
		}
	}
	for want, plant := range map[string]func(*Snapshot){
		"": racks("a", "b", "c"),

		"replication-factor of topic t": func(s *Snapshot) { s.Topics[0] = topicOn("t", 3, 1); s.Topics[0].Settings[MinISRName] = "1" },
		"min-isr-equals-replicas of topic t; replication-factor of topic t": func(s *Snapshot) {
			s.Topics[0].Partitions[4] = topicOn("t", 6, 2).Partitions[4]
		},
		"min-isr-above-replicas of topic __consumer_offsets; offsets-replication of topic __consumer_offsets": func(s *Snapshot) {
			s.Topics[1] = topicOn(offsetsTopic, 3, 1)
		},
		"transaction-replication of broker 1": func(s *Snapshot) {
			maps.Copy(s.Brokers[1].Settings, map[string]string{txnReplicasName: "1", txnMinISRName: "1", offsetsReplicasName: "1"})
		},
		"min-isr-one of topic t":             func(s *Snapshot) { s.Topics[0].Settings[MinISRName] = "1" },
		"min-isr-equals-replicas of topic t": func(s *Snapshot) { s.Topics[0].Settings[MinISRName] = "3" },
		"min-isr-above-replicas of topic t":  func(s *Snapshot) { s.Topics[0].Settings[MinISRName] = "4" },
		"unclean-election of topic t":        func(s *Snapshot) { s.Topics[0].Settings[UncleanName] = "TRUE" },

		"shrunken-isr of topic t":  func(s *Snapshot) { s.Topics[0].Partitions[0].ISR = []int32{0, 1} },
		"below-min-isr of topic t": func(s *Snapshot) { s.Topics[0].Partitions[0].ISR = []int32{0} },
		"leaderless of topic t":    func(s *Snapshot) { s.Topics[0].Partitions[0].Leader = -1 },
		"offline-replica of topic t; shrunken-isr of topic t": func(s *Snapshot) {
			s.Topics[0].Partitions[0].ISR, s.Topics[0].Partitions[0].Offline = []int32{0, 1}, []int32{2}
		},
		"broker-down of broker 7; shrunken-isr of topic t": func(s *Snapshot) {
			p := &s.Topics[0].Partitions[0]
			p.Replicas, p.Offline = append(p.Replicas, 7), []int32{7}
		},
		"preferred-leader of broker 0": func(s *Snapshot) { s.Topics[0].Partitions[0].Leader = 1 },
		"leader-imbalance of broker 0; leader-imbalance of topic t": func(s *Snapshot) {
			s.Topics[0].Partitions = slices.Repeat(s.Topics[0].Partitions[:1], 12)
		},
		"one-rack of cluster":      racks("a", "a", "a"),
		"rack-missing of broker 2": racks("a", "b", ""),
		"one-rack of topic t": func(s *Snapshot) {
			s.Brokers = append(s.Brokers, Broker{ID: 3, Address: "k3:9092", Settings: s.Brokers[0].Settings})
			racks("a", "a", "a", "b")(s)
			s.Topics = s.Topics[:1]
		},

		"replica-lag-time of broker 0; replica-lag-time of broker 1": func(s *Snapshot) {
			s.Brokers[0].Settings[lagName], s.Brokers[1].Settings[lagName], s.Brokers[2].Settings[lagName] = "9999", "30001", "10000"
		},
		"default-replication-factor of broker 0": func(s *Snapshot) { s.Brokers[0].Settings[defaultReplicasName] = "2" },
		"default-min-isr of broker 0":            func(s *Snapshot) { s.Brokers[0].Settings[MinISRName] = "3" },
		"default-unclean-election of broker 0":   func(s *Snapshot) { s.Brokers[0].Settings[UncleanName] = "true" },
		"too-few-brokers of broker 0":            func(s *Snapshot) { s.Brokers[0].Settings[txnReplicasName] = "5" },
		"advertised-loopback of broker 1":        func(s *Snapshot) { s.Brokers[1].Address = "[::1]:9092" },
		"duplicate-listener of broker 1":         func(s *Snapshot) { s.Brokers[1].Address = "k0:9092" },

		"settings-unreadable of topic t":  func(s *Snapshot) { s.Topics[0].Settings = nil },
		"settings-unreadable of broker 0": func(s *Snapshot) { s.Brokers[0].SettingsErr = kerr.ClusterAuthorizationFailed },
		"settings-unreadable of broker 2": func(s *Snapshot) { delete(s.Brokers[2].Settings, lagName) },
		"broker-unreachable of broker 0":  func(s *Snapshot) { s.Brokers[0].SettingsErr = errors.New("no answer") },
		"topic-unreadable of topic t":     func(s *Snapshot) { s.Topics[0] = Topic{Name: "t", Err: kerr.TopicAuthorizationFailed} },
		"topics-hidden of cluster":        func(s *Snapshot) { s.Hidden = true },
	} {
		s := wellSet()
		plant(s)
		all := s.Findings()
		if got := summary(all); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if slices.ContainsFunc(all, func(f Finding) bool { return f.Message == "" || f.Detail == "" || f.Fix == "" }) {
			t.Errorf("a finding is incomplete: %+v", all)
		}
	}
}

func TestNamesStayWordsInAFix(t *testing.T) {
	s := wellSet()
	s.Topics[0].Name, s.Topics[0].Settings[MinISRName] = "a'; b", "1"
	want := `kafka-configs.sh --bootstrap-server k0:9092 --alter --topic 'a'"'"'; b' --add-config min.insync.replicas=2`
	if got := s.Findings()[0].Fix; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestWhatOneDeathWouldDo(t *testing.T) {
	s := wellSet()
	with := func(name, minISR, unclean string, isr ...int32) Topic {
		return Topic{Name: name, Settings: map[string]string{MinISRName: minISR, UncleanName: unclean},
			Partitions: []Partition{{Leader: isr[0], Replicas: []int32{0, 1, 2}, ISR: isr}}}
	}
	s.Topics = []Topic{
		with("safe", "2", "false", 0, 1, 2),
		with("at-minimum", "2", "false", 1, 0),
		with("elsewhere", "2", "false", 1, 2),
		with("alone", "1", "false", 0),
		with("alone-but-copied", "2", "false", 0),
		with("alone-and-unclean", "2", "true", 0),
		with("denied", "", "", 1, 0),
	}
	want := Failure{
		Broker: 0, Leads: 4,
		Offline:      PartitionSet{"alone": {0}, "alone-but-copied": {0}, "alone-and-unclean": {0}},
		RefuseWrites: PartitionSet{"at-minimum": {0}},
		CouldLose:    PartitionSet{"alone": {0}, "alone-and-unclean": {0}},
		Unknown:      PartitionSet{"denied": {0}},
	}
	if got := s.Failures()[0]; !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestBufferFillsAtTheBusiestBrokersRate(t *testing.T) {
	s := wellSet()
	for i, mebibytes := range []float64{1, 3, 1, 1, 1, 1} { // broker 1 leads 4 of the 8
		s.Topics[0].Partitions[i].BytesPerSecond = mebibytes * (1 << 20)
	}
	stalls, found := s.CheckBuffer(file(t, producer, "p", "acks=all"), 1)
	if want := []Stall{{"t", 8 << 20, JavaBufferBytes, 1, 8, 4}}; !slices.Equal(stalls, want) {
		t.Errorf("got %+v, want %+v", stalls, want)
	}
	if summary(found) != "producer-buffer of p" {
		t.Fatalf("got %+v", found)
	}
	if _, found := s.CheckBuffer(file(t, producer, "p", found[0].Fix), 1); len(found) > 0 {
		t.Errorf("after the fix: %+v", found)
	}
	if _, found := s.CheckBuffer(file(t, producer, "p", "acks=all"), 3); len(found) > 0 {
		t.Errorf("with three producers: %+v", found)
	}
	s.Brokers[0].RatesErr = kerr.ClusterAuthorizationFailed
	if _, found := s.CheckBuffer(file(t, producer, "p", "acks=all"), 3); summary(found) != "rates-unreadable of p" {
		t.Errorf("with a rate denied: %+v", found)
	}
}

func TestRangesKeepEveryNumber(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := slices.Sorted(slices.Values(rapid.SliceOfNDistinct(rapid.Int32Range(0, 20), 1, 15, rapid.ID).Draw(t, "numbers")))
		var got []int32
		for part := range strings.SplitSeq(Ranges(want), ", ") {
			var first, last int32
			_, _ = fmt.Sscanf(part, "%d-%d", &first, &last) // a lone number leaves last at 0
			for n := first; n <= max(first, last); n++ {
				got = append(got, n)
			}
		}
		if !slices.Equal(got, want) {
			t.Fatalf("%q gives %v", Ranges(want), got)
		}
	})
}

func BenchmarkFindings(b *testing.B) {
	for _, topics := range []int{1000, 10_000} {
		s := wellSet()
		for i := range topics {
			s.Topics = append(s.Topics, topicOn(fmt.Sprint(i), 10, 2))
		}
		b.Run(fmt.Sprint(10*topics, "-partitions"), func(b *testing.B) {
			for b.Loop() {
				Group(s.Findings())
				s.Failures()
			}
		})
	}
}
