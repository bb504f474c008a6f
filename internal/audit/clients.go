package audit

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// failoverMillis is about how long Kafka takes to replace a dead leader: a 9 s
// lease, checked every eighth of that.
const failoverMillis = 10_000

const idempotenceName = "enable.idempotence"

// librdkafkaNames give away a file for librdkafka, whose defaults differ from Java's.
var librdkafkaNames = strings.Fields(`metadata.broker.list request.required.acks compression.codec
	message.send.max.retries message.timeout.ms max.in.flight queue.buffering.max.ms queue.buffering.max.messages
	queue.buffering.max.kbytes batch.num.messages partitioner sasl.mechanisms sasl.username ssl.ca.location`)

func (s settings) forLibrdkafka() bool { return slices.ContainsFunc(librdkafkaNames, s.has) }

// CheckProducer judges a file for Java 3.0 or later, or for librdkafka.
func CheckProducer(file File) []Finding {
	return append(file.judge(producerFile, checkProducer), file.each(producerFile.checkUnread)...)
}

func checkProducer(s settings) {
	acksName := s.name("acks", "request.required.acks")
	acks, _ := read(s, acksName, "all", "all, -1, 1 or 0", func(value string) (string, bool) {
		return value, slices.Contains([]string{"all", "-1", "1", "0"}, strings.ToLower(value))
	})
	switch acks {
	case "0":
		s.add(acksNone, s.seen(acksName, acks), s.assign(acksName, "all"))
	case "1":
		s.add(acksLeader, s.seen(acksName, acks), s.assign(acksName, "all"))
	}
	neverRetries := checkRetries(s)
	checkIdempotence(s, acks == "0" || acks == "1" || neverRetries)
}

func checkIdempotence(s settings, ruledOut bool) {
	fix := s.assign(idempotenceName, "true")
	inFlightName := s.name("max.in.flight.requests.per.connection", "max.in.flight")
	inFlight, _ := s.number(inFlightName, 5)
	switch on, ok := s.flag(idempotenceName, !s.forLibrdkafka()); {
	case !ok:
	case !on && !s.has(idempotenceName) && s.forLibrdkafka():
		s.add(noIdempotent, s.seen(idempotenceName, on)+" in librdkafka", fix)
	case !on:
		s.add(noIdempotent, s.seen(idempotenceName, on), fix)
	case ruledOut:
		s.add(noIdempotent, "idempotence needs acks=all and retries", fix+" with acks=all and retries above 0")
	case inFlight > 5:
		s.add(manyInFlight, s.seen(inFlightName, inFlight), s.assign(inFlightName, "5"))
	}
}

func checkRetries(s settings) (never bool) {
	name := s.name("retries", "message.send.max.retries")
	retries, known := s.number(name, math.MaxInt32)
	backoff, _ := s.number("retry.backoff.ms", 100)
	ceiling, _ := s.number("retry.backoff.max.ms", 1000)
	waited := 0
	for range min(retries, failoverMillis) {
		backoff = max(1, min(backoff, ceiling, failoverMillis))
		waited += backoff
		backoff *= 2
	}
	if known && waited < failoverMillis {
		s.add(fewRetries, fmt.Sprintf("%s lasts about %.1f s", s.seen(name, retries), float64(waited)/1000), s.assign(name, "2147483647"))
	}
	name = s.name("delivery.timeout.ms", "message.timeout.ms")
	if timeout, ok := s.number(name, 120_000); ok && timeout > 0 && timeout <= failoverMillis { // 0 is librdkafka's "for ever"
		s.add(fewRetries, s.seen(name, timeout), s.assign(name, "120000"))
	}
	return known && retries == 0
}

// CheckConsumer judges a consumer's file.
func CheckConsumer(file File) []Finding {
	return append(file.judge(consumerFile, checkConsumer), file.each(consumerFile.checkUnread)...)
}

func checkConsumer(s settings) {
	name := s.name("enable.auto.commit", "auto.commit.enable")
	auto, known := s.flag(name, true)
	// Without automatic storing, librdkafka's timer commits only what the program has finished.
	stores, _ := s.flag("enable.auto.offset.store", true)
	if known && auto && stores {
		s.add(autoCommit, s.seen(name, auto), s.assign(name, "false")+", and commit after the work is done")
	}
}
