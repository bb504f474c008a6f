package main

import (
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/route"
)

func TestAuditFindsWhatIsPlanted(t *testing.T) {
	corpus := []job.Record{
		{Key: []byte("a"), Value: make([]byte, 16)}, {Key: []byte("a"), Value: make([]byte, 16)}, {Key: []byte("b"), Value: make([]byte, 16)},
	}
	const sent, partitions = 5, 12
	type log = []kgo.Record
	swap := func(l log) log { l[0], l[1] = l[1], l[0]; return l }
	for name, test := range map[string]struct {
		job   job.Job
		plant func(log) log
		want  string
	}{
		"nothing":              {job.Job{Senders: 1}, func(l log) log { return l }, ""},
		"a loss":               {job.Job{Senders: 1}, func(l log) log { return l[1:] }, "4 read back"},
		"a loss and a copy":    {job.Job{Senders: 8}, func(l log) log { l[1] = l[0]; return l }, "lost, repeated"},
		"a reordering":         {job.Job{Senders: 1}, swap, "out of order"},
		"a race of senders":    {job.Job{Senders: 8}, swap, ""},
		"damage":               {job.Job{Senders: 1}, func(l log) log { l[2].Value = nil; return l }, "damaged"},
		"a key away from home": {job.Job{Senders: 1}, func(l log) log { l[2].Partition++; return l }, "wrong partition"},
		"no idempotence":       {job.Job{Senders: 1}, func(l log) log { l[2].ProducerID = -1; return l }, "idempotence"},
		"no compression":       {job.Job{Senders: 1, Codec: "zstd"}, func(l log) log { return l }, "codec zstd"},
	} {
		var stored log
		for i, r := range slices.Concat(corpus, corpus)[:sent] {
			stored = append(stored, kgo.Record{Key: r.Key, Value: r.Write(nil, i), Partition: route.Murmur2.Partition(r.Key, partitions)})
		}
		a := newAudit(test.job, partitions)
		for _, r := range test.plant(stored) {
			a.see(&r)
		}
		if err := a.verdict(corpus, sent); (err == nil) != (test.want == "") || err != nil && !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %s planted, the verdict is %v, want %q", name, err, test.want)
		}
	}
}
