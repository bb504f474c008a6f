package sender

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/keeltest"
)

// smallestSplice is large enough to be spliced.
const smallestSplice = 64 << 10

func batchOf(value []byte) *batch.Batch {
	r := batch.Record{Value: value, Lent: len(value) > smallestSplice}
	b := batch.New(make([]byte, batch.SpaceAlone(r.BodySize())))
	b.Append(&r, r.BodySize())
	return &b
}

func TestRequestIsEncodedAsKmsgWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		e := &Exchange{Acks: -1}
		for partition := range rapid.Int32Range(0, 6).Draw(t, "parts") {
			topic, size := rapid.ByteRange(1, 3).Draw(t, "topic"), rapid.SampledFrom([]int{0, 200, smallestSplice, smallestSplice + 1}).Draw(t, "size")
			e.Parts = append(e.Parts, Part{
				Topic: fmt.Sprint("topic-", topic), TopicID: [16]byte{topic}, Partition: partition,
				Batch: batchOf(bytes.Repeat([]byte{byte(partition)}, size)),
			})
		}
		request := e.build(nil)
		request.Version = rapid.Int16Range(3, request.MaxVersion()).Draw(t, "version")
		got, splices := request.appendRequest([]byte("header"), smallestSplice)
		for _, s := range slices.Backward(splices) {
			got = slices.Insert(got, s.At, s.Bytes...)
		}
		plain, parts := request.copied(), 0
		for _, topic := range plain.Topics {
			for _, p := range topic.Partitions {
				if parts++; e.Parts[p.Partition].Topic != topic.Topic {
					t.Fatalf("part %d is under topic %q", p.Partition, topic.Topic)
				}
			}
		}
		if want := plain.AppendTo([]byte("header")); !bytes.Equal(got, want) || parts != len(e.Parts) {
			t.Fatalf("%d of %d parts in %d bytes, which differ from kmsg's %d", parts, len(e.Parts), len(got), len(want))
		}
	})
}

// narrowConn holds up large writes until its gate opens.
type narrowConn struct {
	net.Conn
	gate chan struct{}
}

func (c narrowConn) Write(p []byte) (int, error) {
	if len(p) >= smallestSplice {
		<-c.gate
	}
	return c.Conn.Write(p)
}

// A broker would take a reused buffer's batch for this partition's own, since
// its checksum is right and it does not name its partition.
func TestBatchMayBeReusedWhileItsAbandonedWriteIsBlocked(t *testing.T) {
	whileWriteIsBlocked(t, func(e *Exchange, b *batch.Batch, value []byte) {
		if !e.Abandon() {
			t.Error("a request that is being written counts as not sent")
		}
		copy(b.Release(), batchOf(make([]byte, len(value))).Stamped(batch.NoStamp))
		clear(value)
	})
}

func TestValueMayBeReusedOnceRepaidThoughItsWriteIsBlocked(t *testing.T) {
	whileWriteIsBlocked(t, func(e *Exchange, b *batch.Batch, value []byte) {
		e.Repay(b)
		clear(value)
	})
}

// whileWriteIsBlocked wants the value stored as it was, whatever meddle does.
func whileWriteIsBlocked(t *testing.T, meddle func(e *Exchange, b *batch.Batch, value []byte)) {
	synctest.Test(t, func(t *testing.T) {
		kafka := keeltest.New(t, keeltest.Config{InMemory: true, Brokers: 1, Topics: map[string]int32{"orders": 1}})
		gate := make(chan struct{})
		control := cluster.NewControl(cluster.Connection{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := kafka.Dial(ctx, network, address)
			return narrowConn{conn, gate}, err
		}}, kafka.Addrs())
		defer control.Close()
		pipe, err := control.NewPipe(kafka.Addrs()[0], true, false)
		if err != nil {
			t.Fatal(err)
		}
		defer pipe.Close()

		sent := bytes.Repeat([]byte("a"), 8*smallestSplice) // more than goes in one write
		value := bytes.Clone(sent)
		b := batchOf(value)
		e := &Exchange{Acks: -1, Parts: []Part{{Topic: "orders", Batch: b, Stamp: batch.NoStamp}}}
		e.Follow(nil)
		done := make(chan error)
		go func() {
			_, err := e.Do(pipe)
			done <- err
		}()
		synctest.Wait()
		meddle(e, b, value)
		close(gate)
		if err := <-done; err != nil || !e.Parts[0].Answer.Stored() {
			t.Fatalf("%v, %+v", err, e.Parts[0].Answer)
		}

		reader, err := kafka.Client(kgo.ConsumeTopics("orders"))
		if err != nil {
			t.Fatal(err)
		}
		defer reader.Close()
		if stored := reader.PollFetches(t.Context()).Records(); len(stored) != 1 || !bytes.Equal(stored[0].Value, sent) {
			t.Error("the broker stored what the buffer held later")
		}
	})
}
