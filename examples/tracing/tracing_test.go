package tracing

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestEachTryIsAChildOfTheSend(t *testing.T) {
	spans := tracetest.NewSpanRecorder()
	otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)))
	otel.SetTextMapPropagator(propagation.TraceContext{})

	brokers := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"orders": 1}}).Addrs()
	producer, err := evenkeel.NewProducer(t.Context(), evenkeel.ProducerConfig{Brokers: brokers})
	if err != nil {
		t.Fatal(err)
	}
	defer producer.Close(t.Context())
	stale := []evenkeel.Header{{Key: "traceparent", Value: []byte("of an earlier record")}}
	if err := Send(t.Context(), producer, evenkeel.Record{Topic: "orders", Headers: stale}); err != nil {
		t.Fatal(err)
	}

	config := evenkeel.ConsumerConfig{Brokers: brokers, Topics: []string{"orders"}, StopAtEnd: true, Backoff: time.Millisecond}
	err = evenkeel.Consume(t.Context(), config, Handler(func(_ context.Context, m evenkeel.Message) error {
		if len(m.Headers) != 1 {
			t.Errorf("got the headers %q", m.Headers)
		}
		if m.Attempt == 1 {
			return errors.New("not yet")
		}
		return nil
	}))
	ended := spans.Ended()
	if err != nil || len(ended) != 3 {
		t.Fatalf("got %d spans and %v", len(ended), err)
	}
	send := ended[0].SpanContext()
	for i, want := range []codes.Code{codes.Error, codes.Unset} {
		if try := ended[i+1]; try.Parent().SpanID() != send.SpanID() || try.SpanContext().TraceID() != send.TraceID() || try.Status().Code != want {
			t.Errorf("try %d has the parent %v and the status %v", i+1, try.Parent().SpanID(), try.Status())
		}
	}
}
