package powercut

import (
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// sector is the unit that a disk writes whole or not at all. It is smaller than
// a real one, so that small records are torn too.
const sector = 64

// node is a file or a directory: as programs see it, as it is on the platter,
// and the changes between the two.
type node struct {
	isDir bool

	data, stableData []byte
	writes           []write

	names, stableNames map[string]*node
	links              []link
}

// write is data within one sector or, if data is nil, a change of size to offset.
type write struct {
	offset int
	data   []byte
}

func (w write) apply(data []byte) []byte {
	end := w.offset + len(w.data)
	data = append(data, make([]byte, max(end-len(data), 0))...)
	if copy(data[w.offset:], w.data); w.data == nil {
		return data[:end]
	}
	return data
}

// link is one change to a directory. A rename sets both names at once.
type link struct {
	remove, add string
	node        *node
}

func (l link) apply(names map[string]*node) {
	if delete(names, l.remove); l.node != nil {
		names[l.add] = l.node
	}
}

func newDir() *node {
	return &node{isDir: true, names: map[string]*node{}, stableNames: map[string]*node{}}
}

func (n *node) write(w write) { n.data, n.writes = w.apply(n.data), append(n.writes, w) }

func (n *node) writeAt(data []byte, offset int) {
	for data = slices.Clone(data); len(data) > 0; {
		size := min(sector-offset%sector, len(data))
		n.write(write{offset, data[:size]})
		data, offset = data[size:], offset+size
	}
}

func (n *node) link(l link) {
	l.apply(n.names)
	n.links = append(n.links, l)
}

// settle puts on the platter the changes that survive, and forgets the others.
func (n *node) settle(survives func() bool) {
	for _, w := range n.writes {
		if survives() {
			n.stableData = w.apply(n.stableData)
		}
	}
	for _, l := range n.links {
		if survives() {
			l.apply(n.stableNames)
		}
	}
	n.writes, n.links = nil, nil
}

// afterCut returns a copy of the tree as a power cut leaves it.
func (n *node) afterCut(chance func() float64, random *rand.Rand) *node {
	left := &node{isDir: n.isDir, stableData: slices.Clone(n.stableData), stableNames: maps.Clone(n.stableNames), writes: n.writes, links: n.links}
	odds := chance()
	left.settle(func() bool { return random.Float64() < odds })
	for _, name := range slices.Sorted(maps.Keys(left.stableNames)) {
		left.stableNames[name] = left.stableNames[name].afterCut(chance, random)
	}
	left.data, left.names = slices.Clone(left.stableData), maps.Clone(left.stableNames)
	return left
}

// clone copies the tree with all that is not synced yet.
func (n *node) clone(copies map[*node]*node) *node {
	if n == nil || copies[n] != nil {
		return copies[n]
	}
	c := &node{isDir: n.isDir, data: slices.Clone(n.data), stableData: slices.Clone(n.stableData), writes: slices.Clone(n.writes),
		names: maps.Clone(n.names), stableNames: maps.Clone(n.stableNames), links: slices.Clone(n.links)}
	copies[n] = c
	for _, names := range []map[string]*node{c.names, c.stableNames} {
		for name, child := range names {
			names[name] = child.clone(copies)
		}
	}
	for i := range c.links {
		c.links[i].node = c.links[i].node.clone(copies)
	}
	return c
}

func (n *node) bytes() int {
	total := len(n.data)
	for _, child := range n.names {
		total += child.bytes()
	}
	return total
}

type info struct {
	name  string
	size  int
	isDir bool
}

func (i info) Name() string       { return i.name }
func (i info) Size() int64        { return int64(i.size) }
func (i info) ModTime() time.Time { return time.Time{} }
func (i info) IsDir() bool        { return i.isDir }
func (i info) Sys() any           { return nil }

func (i info) Mode() fs.FileMode {
	if i.isDir {
		return fs.ModeDir
	}
	return 0
}
