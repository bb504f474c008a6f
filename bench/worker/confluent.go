//go:build ignore

// The benchmark builds this file into a worker of its own: see buildCgoWorker.

package main

import (
	"errors"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

func init() { producers["confluent-kafka-go"] = openConfluent }

func openConfluent(j job.Job, o *outcomes) (producer, error) {
	config := kafka.ConfigMap{}
	for name, value := range j.Properties {
		config[name] = value
	}
	if j.Tuned {
		// Reports double the cost of a record. Without them, failures go unseen.
		config["go.delivery.reports"] = j.Timed || j.Abandon
		config["go.delivery.report.fields"] = "value"
		config["go.events.channel.size"], config["go.produce.channel.size"] = 10_000, 1
	}
	p, err := kafka.NewProducer(&config)
	if err != nil {
		return producer{}, err
	}
	reported, closed := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(closed)
		for event := range p.Events() {
			if m, ok := event.(*kafka.Message); ok {
				o.done(m.Value, m.TopicPartition.Error)
				if j.Sync {
					reported <- struct{}{}
				}
			}
		}
	}()
	sender := func() send {
		m := kafka.Message{TopicPartition: kafka.TopicPartition{Topic: &j.Topic, Partition: kafka.PartitionAny}}
		return func(records []job.Record, first int) {
			for i := range records {
				m.Key, m.Value = records[i].Key, records[i].Write(m.Value, first+i)
				err := p.Produce(&m, nil)
				for ; isQueueFull(err); err = p.Produce(&m, nil) {
					time.Sleep(5 * time.Millisecond)
				}
				if err != nil {
					o.fail(err)
				} else if j.Sync {
					<-reported
				}
			}
		}
	}
	flush := func() error {
		for p.Flush(1000) > 0 {
		}
		return nil
	}
	return producer{sender, flush, func() {
		p.Close()
		<-closed
	}}, nil
}

func isQueueFull(err error) bool {
	refusal, ok := errors.AsType[kafka.Error](err)
	return ok && refusal.Code() == kafka.ErrQueueFull
}
