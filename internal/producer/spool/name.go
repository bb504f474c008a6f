package spool

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
)

const asideSuffix = ".aside"

// ID names a queue. The topic id tells a recreated topic from the old one.
type ID struct {
	Topic     string
	TopicID   [16]byte
	Partition int32
}

// queueName is a queue's path under its cluster's directory.
type queueName struct {
	ID
	aside bool
}

func (n queueName) String() string {
	name := hex.EncodeToString(n.TopicID[:]) + "/" + url.PathEscape(n.Topic) + "/" + strconv.Itoa(int(n.Partition))
	if n.aside {
		name += asideSuffix
	}
	return name
}

func (n queueName) MarshalText() ([]byte, error) { return []byte(n.String()), nil }

func (n *queueName) UnmarshalText(text []byte) error {
	parts := strings.Split(string(text), "/")
	if len(parts) != 3 {
		return fmt.Errorf("%q does not name a queue", text)
	}
	topicID, idErr := hex.DecodeString(parts[0])
	topic, topicErr := url.PathUnescape(parts[1])
	number, aside := strings.CutSuffix(parts[2], asideSuffix)
	partition, partitionErr := strconv.ParseUint(number, 10, 31)
	*n = queueName{ID{Topic: topic, Partition: int32(partition)}, aside}
	copy(n.TopicID[:], topicID)
	return errors.Join(idErr, topicErr, partitionErr)
}

func (n queueName) compare(other queueName) int {
	if order := cmp.Or(cmp.Compare(n.Topic, other.Topic), bytes.Compare(n.TopicID[:], other.TopicID[:]), cmp.Compare(n.Partition, other.Partition)); order != 0 {
		return order
	}
	return cmp.Compare(n.String(), other.String())
}

// parseNumbered undoes numbered.
func parseNumbered(name, suffix string) (uint64, bool) {
	digits, ok := strings.CutSuffix(name, suffix)
	number, err := strconv.ParseUint(digits, 10, 64)
	return number, ok && err == nil
}
