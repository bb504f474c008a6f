package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/twmb/franz-go/pkg/kadm"
)

func (p *pass) all() error {
	orders := p.topic("orders")
	p.onKafka("`produce --key` from JSON Lines", p.records, "produce", "-t", orders, "--key", "customer.id", p.orders("all.jsonl", p.records, false))
	p.expect(orders, p.records)
	p.onKafka("`consume -e`", p.records, "consume", "-t", orders, "-e")
	p.onKafka("`consume -e -g`", p.records, "consume", "-t", orders, "-e", "-g", p.named("print"))
	p.onKafka("`group move --yes`", p.records, "group", "move", "-g", p.named("print"), "--to", "1h", "--yes")
	p.onKafka("`skew -t`, sampling all of it", p.records, "skew", "-t", orders, "--sample", strconv.Itoa(p.records))
	p.copyThroughJSON(orders)
	p.pushAndRedrive(orders)
	p.throughTheSidecar()
	return p.err
}

func (p *pass) onKafka(work string, records int, args ...string) {
	p.timed(work, records, nil, append(args, "-b", p.cluster.DirectAddrs()[0])...)
}

func (p *pass) expect(topic string, records int) {
	ends, err := p.admin.ListEndOffsets(context.Background(), topic)
	stored := 0
	ends.Each(func(end kadm.ListedOffset) { stored += int(end.Offset) })
	if p.must(err); p.err == nil && stored != records {
		p.must(fmt.Errorf("%s has %d records, and should have %d", topic, stored, records))
	}
}

func (p *pass) copyThroughJSON(orders string) {
	file, err := os.Create(filepath.Join(p.dir, p.named("dump.json")))
	p.must(err)
	p.timed("`consume --json` to a file", p.records, func(cmd *exec.Cmd) func() {
		cmd.Stdout = file
		return func() { p.must(file.Close()) }
	}, "consume", "-b", p.cluster.DirectAddrs()[0], "-t", orders, "-e", "--json")
	copied := p.topic("copy")
	p.onKafka("`produce --json` from that file", p.records, "produce", "-t", copied, "--json", p.named("dump.json"))
	p.expect(copied, p.records)
}

func (p *pass) pushAndRedrive(orders string) {
	service := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body) // a broken request fails at its sender
		if r.URL.Path == "/refuse" {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	}))
	defer service.Close()
	consume := func(work string, records int, topic, group string, more ...string) {
		p.onKafka(work, records, slices.Concat([]string{"consume", "-e", "-t", topic, "-g", p.named(group)}, more)...)
	}
	consume("`consume --post --batch 500`", p.records, orders, "batches", "--post", service.URL, "--batch", "500")

	few, some, dead := p.records/5, p.topic("some"), p.topic("dead")
	p.onKafka("`produce -K`", few, "produce", "-t", some, "-K", `\t`, p.orders("some.txt", few, true))
	consume("`consume --post`", few, some, "single", "--post", service.URL)
	consume("`consume --post`, every record a dead letter", few, some, "refused", "--post", service.URL+"/refuse", "--dead-letter", dead, "--blame-records")
	p.expect(dead, few)
	p.onKafka("`redrive`", few, "redrive", "-t", dead)
	p.onKafka("`redrive` again, with nothing left to send", few, "redrive", "-t", dead)
}

func (p *pass) kcat(address, topic, file string) {
	p.must(exec.Command("kcat", "-P", "-b", address, "-t", topic, "-K", "\t", "-z", "lz4", "-X", "message.timeout.ms=60000",
		"-X", "enable.idempotence=true", "-X", "partitioner=murmur2_random", "-l", file).Run())
}

func (p *pass) throughTheSidecar() {
	// The first record comes before the outage, since a spool takes only topics that it has seen.
	first, rest := p.orders("first.txt", 1, true), p.orders("rest.txt", p.records-1, true)
	relay := func(work, name string, beforeSending func(), flags ...string) (topic string) {
		topic = p.topic(name)
		p.timed(work, p.records, func(cmd *exec.Cmd) func() {
			out, err := cmd.StdoutPipe()
			p.must(err)
			return func() {
				var address string
				_, err := fmt.Fscanln(out, &address)
				p.must(err)
				p.kcat(address, topic, first)
				beforeSending()
				p.kcat(address, topic, rest)
				p.must(cmd.Process.Signal(syscall.SIGTERM))
			}
		}, append([]string{"sidecar", "--listen", "0", "--spool", p.named("spool")}, flags...)...)
		return topic
	}
	direct, proxy := p.cluster.DirectAddrs()[0], p.cluster.Addrs()[0]
	p.expect(relay("`sidecar`, for kcat with lz4", "relayed", func() {}, "-b", direct), p.records)
	p.expect(relay("`sidecar --spread all`", "spread", func() {}, "-b", direct, "--spread", p.named("spread")+"=all"), p.records)
	spooled := relay("`sidecar`, spooling through an outage", "spooled", func() { p.cluster.Refuse(0) }, "-b", proxy)
	p.cluster.Heal(0)
	p.expect(spooled, 1)
	p.timed("`spool inspect`", p.records, nil, "spool", "inspect", p.named("spool"))
	p.onKafka("`spool drain`", p.records, "spool", "drain", p.named("spool"))
	p.expect(spooled, p.records)
}
