// Package sidecartest runs real clients through `evenkeel sidecar` on real
// Kafka. It has only tests, with the build tag kafka. They are in this module
// because sarama and kafka-go must stay out of the library's.
//
// With EVENKEEL_FULL=1 they add the Python and Node clients, which pip and npm
// fetch, and the outages last 60 s.
//
// Each client is driven by a small program with the same interface. Its
// arguments are the brokers, the topic, the codec, and "true" for idempotence
// or "false" for none. Each line of its input is a record, with these fields:
//
//	key value milliseconds [header-name header-value]...
//
// Keys and header values are "-" for null, or "=" and their base64, and so are
// values. For each record it prints the line's number from 0, then the
// partition and the offset, or "failed" and why. It ends after its input.
package sidecartest
