package audit

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
)

const (
	bufferName = "buffer.memory"

	// JavaBufferBytes is the default of buffer.memory.
	JavaBufferBytes = 32 << 20
)

// Stall says how soon a Java producer of keyed records blocks when a broker
// stalls. Keys go on hashing to that broker, and all partitions share one buffer.
type Stall struct {
	Topic          string  `json:"topic"`
	BytesPerSecond float64 `json:"bytes_per_second"`
	BufferBytes    int     `json:"buffer_bytes"`

	// Broker leads the most traffic. Seconds is for when clients cannot reach it.
	Broker  int32   `json:"broker"`
	Seconds float64 `json:"seconds"`

	// FrozenSeconds is for the worst frozen broker, which under acks=all also
	// holds up the partitions that it only follows.
	FrozenSeconds float64 `json:"frozen_seconds"`
}

// Stalls covers the users' topics that have traffic, the quickest to fill
// first. The traffic is taken to come in equal parts from so many producers.
func (s *Snapshot) Stalls(bufferBytes, producers int) []Stall {
	stalls := []Stall{}
	for _, t := range s.Topics {
		stall := Stall{Topic: t.Name, BufferBytes: bufferBytes}
		led, copied := make(map[int32]float64), make(map[int32]float64)
		var mostLed, mostCopied float64
		for _, p := range t.Partitions {
			stall.BytesPerSecond += p.BytesPerSecond
			if led[p.Leader] += p.BytesPerSecond; led[p.Leader] > mostLed {
				stall.Broker, mostLed = p.Leader, led[p.Leader]
			}
			for _, id := range p.ISR {
				copied[id] += p.BytesPerSecond
				mostCopied = max(mostCopied, copied[id])
			}
		}
		if mostLed > 0 && !strings.HasPrefix(t.Name, "__") {
			room := float64(bufferBytes) * float64(producers)
			stall.Seconds, stall.FrozenSeconds = room/mostLed, room/max(mostLed, mostCopied)
			stalls = append(stalls, stall)
		}
	}
	slices.SortStableFunc(stalls, func(a, b Stall) int { return cmp.Compare(a.Seconds, b.Seconds) })
	return stalls
}

// CheckBuffer is Stalls for one producer's file, with a finding for each topic
// that fills the buffer before Kafka has failed over.
func (s *Snapshot) CheckBuffer(file File, producers int) (stalls []Stall, all []Finding) {
	all = file.judge(producerFile, func(config settings) {
		found := s.checkBuffer(config, producers)
		// Profiles often have the same buffer.
		if len(found) > 0 && !slices.Contains(stalls, found[0]) {
			stalls = append(stalls, found...)
		}
	})
	// CheckProducer reports a file of another kind.
	return stalls, slices.DeleteFunc(all, func(f Finding) bool { return f.Check == foreignFile.check })
}

func (s *Snapshot) checkBuffer(config settings, producers int) []Stall {
	if config.forLibrdkafka() {
		return nil
	}
	bufferBytes, ok := config.number(bufferName, JavaBufferBytes)
	if !ok {
		return nil
	}
	stalls := s.Stalls(bufferBytes, producers)
	for _, stall := range stalls {
		if stall.FrozenSeconds*1000 < failoverMillis {
			// Three failovers' worth also covers Java's 30 s wait on a silent socket.
			enough := math.Ceil(stall.BytesPerSecond/float64(producers)*3*failoverMillis/1000/(1<<20)) * (1 << 20)
			config.add(bufferFills, fmt.Sprintf("%s; topic %s fills it in %.1f s", config.seen(bufferName, bufferBytes), stall.Topic, stall.FrozenSeconds),
				config.assign(bufferName, fmt.Sprintf("%.0f", enough)))
		}
	}
	for _, b := range s.Brokers {
		if errors.Is(b.RatesErr, kerr.ClusterAuthorizationFailed) {
			config.add(unreadRates, brokerSubject(b.ID)+": "+cause(b.RatesErr), s.grant("Describe", "--cluster"))
		} else if b.RatesErr != nil {
			config.add(unreadRates, brokerSubject(b.ID)+": "+cause(b.RatesErr), "run doctor again when the broker answers")
		}
	}
	return stalls
}
