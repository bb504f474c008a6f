//go:build kafka

package sidecartest

import (
	"context"
	"iter"
	"sync"
	"time"

	"github.com/IBM/sarama"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kgo"
)

// goClient is a driver in this process. It may report from any goroutine.
type goClient func(o options, records iter.Seq2[int, *kgo.Record], report func(number int, a answer)) error

func franzGo(o options, records iter.Seq2[int, *kgo.Record], report func(int, answer)) error {
	codec := map[string]kgo.CompressionCodec{
		"gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
	}[o.codec]
	settings := []kgo.Opt{kgo.SeedBrokers(o.brokers...), kgo.DefaultProduceTopic(o.topic), kgo.ProducerBatchCompression(codec)}
	if !o.idempotent {
		settings = append(settings, kgo.DisableIdempotentWrite())
	}
	client, err := kgo.NewClient(settings...)
	if err != nil {
		return err
	}
	defer client.Close()
	for number, r := range records {
		client.Produce(context.Background(), new(*r), func(r *kgo.Record, err error) { report(number, answer{r.Partition, r.Offset, err}) })
	}
	return client.Flush(context.Background())
}

func ibmSarama(o options, records iter.Seq2[int, *kgo.Record], report func(int, answer)) error {
	config := sarama.NewConfig()
	config.Producer.Return.Successes, config.Producer.Retry.Max = true, 1000 // by default it gives up within half a second
	config.Producer.MaxMessageBytes = 200_000                                // a batch must fit in the smallest spool
	if err := config.Producer.Compression.UnmarshalText([]byte(o.codec)); err != nil {
		return err
	}
	if o.idempotent {
		config.Producer.Idempotent, config.Producer.RequiredAcks, config.Net.MaxOpenRequests = true, sarama.WaitForAll, 1
	}
	producer, err := sarama.NewAsyncProducer(o.brokers, config)
	if err != nil {
		return err
	}
	var reporting sync.WaitGroup
	reporting.Go(func() {
		for m := range producer.Successes() {
			report(m.Metadata.(int), answer{m.Partition, m.Offset, nil})
		}
	})
	reporting.Go(func() {
		for e := range producer.Errors() {
			report(e.Msg.Metadata.(int), answer{err: e.Err})
		}
	})
	for number, r := range records {
		m := &sarama.ProducerMessage{Topic: o.topic, Timestamp: r.Timestamp, Metadata: number}
		if r.Key != nil {
			m.Key = sarama.ByteEncoder(r.Key)
		}
		if r.Value != nil {
			m.Value = sarama.ByteEncoder(r.Value)
		}
		for _, h := range r.Headers {
			m.Headers = append(m.Headers, sarama.RecordHeader{Key: []byte(h.Key), Value: h.Value})
		}
		producer.Input() <- m
	}
	producer.AsyncClose()
	reporting.Wait()
	return nil
}

func kafkaGo(o options, records iter.Seq2[int, *kgo.Record], report func(int, answer)) error {
	transport := new(kafkago.Transport)
	defer transport.CloseIdleConnections()
	writer := &kafkago.Writer{
		Addr: kafkago.TCP(o.brokers...), Topic: o.topic, Transport: transport, Balancer: &kafkago.Hash{}, RequiredAcks: kafkago.RequireAll,
		Async: true, BatchTimeout: 10 * time.Millisecond, MaxAttempts: 1000,
		Completion: func(messages []kafkago.Message, err error) {
			for _, m := range messages {
				report(m.WriterData.(int), answer{int32(m.Partition), m.Offset, err})
			}
		},
	}
	if err := writer.Compression.UnmarshalText([]byte(o.codec)); err != nil {
		return err
	}
	for number, r := range records {
		m := kafkago.Message{Key: r.Key, Value: r.Value, Time: r.Timestamp, WriterData: number}
		for _, h := range r.Headers {
			m.Headers = append(m.Headers, kafkago.Header{Key: h.Key, Value: h.Value})
		}
		// It does not retry its look-up of the topic, which comes before it takes the record.
		for try := 0; ; try++ {
			if err := writer.WriteMessages(context.Background(), m); err == nil {
				break
			} else if try == 200 {
				return err
			}
			time.Sleep(100 * time.Millisecond)
		}
	}
	return writer.Close()
}
