// Package skew finds the keys that make a topic or a file uneven, and predicts
// what more partitions or spreading would change.
package skew

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/evenkeel/evenkeel/route"
)

// Report is what is known of a file or a topic. For a sampled topic, counts are
// scaled up to the whole window.
type Report struct {
	// Hash is the one that placed a file's keys, and that predictions use.
	Hash route.Hash `json:"hash"`

	Records   int64 `json:"records"` // with a key, be it empty
	Unkeyed   int64 `json:"unkeyed"`
	EmptyKeys int64 `json:"empty_keys"` // records whose key is empty

	// Keys is the number of different keys: an estimate for a file that has very
	// many, and for a sampled topic those in the sample.
	Keys      int64 `json:"keys"`
	KeysExact bool  `json:"keys_exact"`

	Imbalance     float64     `json:"imbalance"`
	ByteImbalance float64     `json:"byte_imbalance"`
	Partitions    []Partition `json:"partitions"`
	TopKeys       []Key       `json:"top_keys"`
	HeaviestKey   *Key        `json:"heaviest_key,omitempty"` // by bytes
	WhatIf        []WhatIf    `json:"what_if"`

	Topic *Topic `json:"topic,omitempty"`
}

// Worst is the greater of the two imbalances.
func (r *Report) Worst() float64 { return max(r.Imbalance, r.ByteImbalance) }

// Partition is one partition's load. A file's keyless records are on none.
type Partition struct {
	Partition int32     `json:"partition"`
	Records   int64     `json:"records"`
	Bytes     int64     `json:"bytes"` // of keys and values, uncompressed
	Lag       *int64    `json:"lag,omitempty"`
	Lost      int64     `json:"lost,omitempty"` // deleted before the group had committed them
	Zone      string    `json:"zone,omitempty"` // of its leader
	TopKeys   []KeyLoad `json:"top_keys"`

	// LeftOut counts the records before the window, if that holds far less of this partition than of the others.
	LeftOut int64 `json:"left_out,omitempty"`
}

// KeyLoad is a key's part of one partition.
type KeyLoad struct {
	Name
	Records int64 `json:"records"`
}

// Key is a key's part of all the traffic.
type Key struct {
	Name
	Records    int64   `json:"records"`
	MinRecords int64   `json:"min_records"`
	MaxRecords int64   `json:"max_records"`
	Share      float64 `json:"share"` // of the records with a key
	Bytes      int64   `json:"bytes"`
	Partitions []int32 `json:"partitions"`
	Moved      int64   `json:"moved,omitempty"` // records that were spread on purpose
}

// Name is a key's bytes.
type Name struct {
	Key string `json:"key"`
	// Base64 is given for a key that is not UTF-8, which JSON cannot carry.
	Base64 string `json:"key_base64,omitempty"`
	// Truncated means that only the first maxKeyBytes are given.
	Truncated bool `json:"key_truncated,omitempty"`
	// Released means that the topic's releases let the key leave its partition.
	Released bool `json:"key_released,omitempty"`

	id uint64 // tells apart long keys that start alike
}

const (
	maxKeyBytes      = 1024
	keysPerPartition = 3
)

// keyCount is what was seen of one key, before any scaling.
type keyCount struct {
	id                  uint64
	key                 []byte // at most maxKeyBytes
	truncated, released bool
	records, bytes      int64
	moved               int64
	under, over         float64 // how far the true count may lie from records
	places              []place
}

// place is a key's records on one partition.
type place struct {
	partition      int32
	records, moved int64
}

func (k *keyCount) name() Name {
	name := Name{Key: string(k.key), Truncated: k.truncated, Released: k.released, id: k.id}
	if !utf8.Valid(k.key) {
		name.Base64 = base64.StdEncoding.EncodeToString(k.key)
	}
	return name
}

func busiestFirst(a, b *keyCount) int {
	if a.records != b.records {
		return cmp.Compare(b.records, a.records)
	}
	return bytes.Compare(a.key, b.key)
}

// scale is the number of records that each one seen stands for.
type scale float64

func (s scale) of(seen int64) int64 { return int64(float64(seen)*float64(s) + 0.5) }

// describe fills in the imbalances and the keys, given the loads and the sorted keys.
func (r *Report) describe(keys []*keyCount, top int, by scale) {
	var records, sizes []int64
	for i, p := range r.Partitions {
		records, sizes = append(records, p.Records), append(sizes, p.Bytes)
		r.Partitions[i].Partition, r.Partitions[i].TopKeys = int32(i), []KeyLoad{}
	}
	r.Imbalance, r.ByteImbalance = route.Imbalance(records), route.Imbalance(sizes)
	r.TopKeys = []Key{}
	for _, k := range keys[:min(top, len(keys))] {
		r.TopKeys = append(r.TopKeys, r.describeKey(k, by))
	}
	if len(keys) > 0 {
		heaviest := r.describeKey(slices.MaxFunc(keys, func(a, b *keyCount) int { return cmp.Compare(a.bytes, b.bytes) }), by)
		r.HeaviestKey = &heaviest
	}
	for _, k := range keys {
		for _, at := range k.places {
			r.Partitions[at.partition].offer(k, by.of(at.records))
		}
	}
}

func (r *Report) describeKey(k *keyCount, by scale) Key {
	key := Key{Name: k.name(), Records: by.of(k.records), Bytes: by.of(k.bytes), Moved: by.of(k.moved)}
	key.MinRecords = max(k.records, key.Records-int64(k.under*float64(by)))
	key.MaxRecords = min(r.Records, key.Records+int64(k.over*float64(by)))
	key.Share = float64(key.Records) / float64(r.Records)
	for _, at := range k.places {
		key.Partitions = append(key.Partitions, at.partition)
	}
	return key
}

// offer keeps the key if it is among the partition's busiest so far.
func (p *Partition) offer(k *keyCount, records int64) {
	i := len(p.TopKeys)
	for i > 0 && p.TopKeys[i-1].Records < records {
		i--
	}
	if i < keysPerPartition {
		p.TopKeys = slices.Insert(p.TopKeys, i, KeyLoad{k.name(), records})
		p.TopKeys = p.TopKeys[:min(len(p.TopKeys), keysPerPartition)]
	}
}

// Redact replaces each key but the empty one with a label: key-1 for the
// busiest, and so on. A digest would not do, since keys such as user ids are
// easy to guess and try.
func (r *Report) Redact() {
	labels := map[uint64]string{}
	redact := func(name *Name) {
		if name.Key == "" {
			return
		}
		if labels[name.id] == "" {
			labels[name.id] = fmt.Sprintf("key-%d", len(labels)+1)
		}
		*name = Name{Key: labels[name.id], Released: name.Released, id: name.id}
	}
	for i := range r.TopKeys {
		redact(&r.TopKeys[i].Name)
	}
	if r.HeaviestKey != nil {
		redact(&r.HeaviestKey.Name)
	}
	for _, p := range r.Partitions {
		for i := range p.TopKeys {
			redact(&p.TopKeys[i].Name)
		}
	}
	for _, w := range r.WhatIf {
		for i := range w.Released {
			redact(&w.Released[i])
		}
	}
	if r.Topic != nil {
		for i := range r.Topic.IgnoredReleases {
			redact(&r.Topic.IgnoredReleases[i])
		}
		for i := range r.Topic.SplitKeys {
			redact(&r.Topic.SplitKeys[i].Name)
		}
	}
}
