package sidecar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
)

const (
	longestTopicName = 249
	// mostEntries bounds the partitions of a produce request, and the topics of a metadata request.
	mostEntries = 16384
)

// decoder reads a request in place. kmsg's decoders would allocate for every
// element that a request claims to have, and count through every tag.
type decoder struct {
	kbin.Reader
	flexible bool // the version has compact lengths and tagged fields
}

func (d *decoder) fail() { d.Span(-1) }

// arrayLen is negative for null, and never more than the bytes that are left.
func (d *decoder) arrayLen() int32 {
	if d.flexible {
		return d.CompactArrayLen()
	}
	return d.ArrayLen()
}

// text is nil for null.
func (d *decoder) text() []byte {
	if d.flexible {
		return d.CompactNullableBytes()
	}
	if n := d.Int16(); n >= 0 {
		return d.Span(int(n))
	}
	return nil
}

func (d *decoder) topicName() []byte {
	name := d.text()
	if len(name) > longestTopicName {
		d.fail()
	}
	return name
}

func (d *decoder) bytes() []byte {
	if d.flexible {
		return d.CompactNullableBytes()
	}
	return d.NullableBytes()
}

func (d *decoder) skipTags() {
	if !d.flexible {
		return
	}
	for n := d.Uvarint(); n > 0 && d.Ok(); n-- {
		d.Uvarint()
		d.Span(int(d.Uvarint()))
	}
}

var errCutShort = errors.New("its fields do not fit its size")

func (d *decoder) finish() error {
	if d.skipTags(); !d.Ok() {
		return errCutShort
	}
	return nil
}

type produceHead struct {
	transactional bool
	acks          int16
	timeout       time.Duration
	batches       int
}

// produce visits each partition's records. It takes a copy of the decoder, so
// that a request can be checked whole before any of it is acted on.
func (d decoder) produce(version int16, visit func(topic []byte, partition int32, records []byte)) (head produceHead, err error) {
	head.transactional = version >= 3 && len(d.text()) > 0
	head.acks, head.timeout = d.Int16(), time.Duration(d.Int32())*time.Millisecond
	for topics := d.arrayLen(); topics > 0 && d.Ok(); topics-- {
		topic := d.topicName()
		for partitions := d.arrayLen(); partitions > 0 && d.Ok(); partitions-- {
			if head.batches++; head.batches > mostEntries {
				return head, fmt.Errorf("it has more than %d batches", mostEntries)
			}
			partition, records := d.Int32(), d.bytes()
			d.skipTags()
			visit(topic, partition, records)
		}
		d.skipTags()
	}
	return head, d.finish()
}

// metadata returns the topics that are asked about, or nil for all.
func (d decoder) metadata(version int16) (topics []string, create bool, err error) {
	n := d.arrayLen()
	if n > mostEntries {
		return nil, false, fmt.Errorf("it names more than %d topics", mostEntries)
	}
	if n > 0 || n == 0 && version > 0 {
		topics = []string{}
	}
	for ; n > 0 && d.Ok(); n-- {
		if version >= 10 {
			d.Uuid() // we give out no topic ids, so nobody can ask by one
		}
		topics = append(topics, string(d.topicName()))
		d.skipTags()
	}
	create = version < 4 || d.Bool()
	if !d.Ok() {
		return nil, false, errCutShort
	}
	return topics, create, nil
}

// Where the fields of a record batch's header start.
const (
	magicAt      = 16
	firstTimeAt  = 27
	producerIDAt = 43
	epochAt      = 51
	sequenceAt   = 53
	countAt      = 57
	recordsAt    = 61
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// stamp is what tells one batch from another. The producer checks the rest.
type stamp struct {
	producerID int64 // negative without idempotence
	firstTime  int64
	content    content
	first      int32 // the first record's sequence number
	epoch      int16
}

// content leaves out the batch's header, in which kafkajs puts a new time at each attempt.
type content struct {
	count, size int32
	checksum    uint32
}

// readStamp needs a batch of at least recordsAt bytes.
func readStamp(batch []byte) stamp {
	be := binary.BigEndian
	return stamp{
		producerID: int64(be.Uint64(batch[producerIDAt:])),
		firstTime:  int64(be.Uint64(batch[firstTimeAt:])),
		epoch:      int16(be.Uint16(batch[epochAt:])),
		first:      int32(be.Uint32(batch[sequenceAt:])),
		content: content{
			count: int32(be.Uint32(batch[countAt:])), size: int32(len(batch)),
			checksum: crc32.Checksum(batch[recordsAt:], castagnoli),
		},
	}
}
