// Package tracing carries OpenTelemetry traces through Kafka's record headers.
// Copy it into your program, and set the global propagator and provider at the start.
package tracing

import (
	"context"
	"errors"
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/evenkeel/evenkeel"
)

const scope = "kafka"

// Inject returns the record with the context's trace in its headers.
func Inject(ctx context.Context, r evenkeel.Record) evenkeel.Record {
	carrier := propagation.MapCarrier{}
	otel.GetTextMapPropagator().Inject(ctx, carrier)
	// A record that is passed on may carry an older trace.
	r.Headers = slices.DeleteFunc(slices.Clone(r.Headers), func(h evenkeel.Header) bool {
		return slices.Contains(otel.GetTextMapPropagator().Fields(), h.Key)
	})
	for name, value := range carrier {
		r.Headers = append(r.Headers, evenkeel.Header{Key: name, Value: []byte(value)})
	}
	return r
}

// Send sends a record within a span, which ends with the record's outcome.
func Send(ctx context.Context, producer *evenkeel.Producer, r evenkeel.Record) error {
	ctx, span := otel.Tracer(scope).Start(ctx, "send "+r.Topic, trace.WithSpanKind(trace.SpanKindProducer))
	defer span.End()
	_, err := producer.SendSync(ctx, Inject(ctx, r))
	if errors.Is(err, evenkeel.ErrSpooled) {
		return nil // The spool will send it, with its headers.
	}
	return noted(span, err)
}

// Handler gives each try of a record a span in its sender's trace.
func Handler(handle func(context.Context, evenkeel.Message) error) func(context.Context, evenkeel.Message) error {
	return func(ctx context.Context, m evenkeel.Message) error {
		carrier := propagation.MapCarrier{}
		for _, h := range m.Headers {
			carrier[h.Key] = string(h.Value)
		}
		ctx = otel.GetTextMapPropagator().Extract(ctx, carrier)
		ctx, span := otel.Tracer(scope).Start(ctx, "process "+m.Topic, trace.WithSpanKind(trace.SpanKindConsumer))
		defer span.End()
		return noted(span, handle(ctx, m))
	}
}

func noted(span trace.Span, err error) error {
	if err != nil {
		span.SetStatus(codes.Error, err.Error())
	}
	return err
}
