package batch

import "math/bits"

const smallestBuffer = 512

// BufferSize rounds n up to a size that a Pool hands out.
func BufferSize(n int) int { return 1 << class(n) }

func class(n int) int { return bits.Len(uint(max(n, smallestBuffer) - 1)) }

// Pool recycles buffers. Unlike a sync.Pool, it caps what lies idle, so the
// producer's memory follows its budget. It is not safe for concurrent use.
type Pool struct {
	MaxIdle int

	idle    int
	classes [bits.UintSize][][]byte
}

// Get returns a buffer of BufferSize(n) bytes.
func (p *Pool) Get(n int) []byte {
	list := &p.classes[class(n)]
	last := len(*list) - 1
	if last < 0 {
		return make([]byte, BufferSize(n))
	}
	buf := (*list)[last]
	(*list)[last] = nil
	*list = (*list)[:last]
	p.idle -= len(buf)
	return buf
}

// Put takes back a buffer from Get.
func (p *Pool) Put(buf []byte) {
	own := class(len(buf))
	// Other sizes go first: else those that nobody wants any more would fill the allowance for good.
	for other := 0; other < len(p.classes) && p.idle+len(buf) > p.MaxIdle; other++ {
		if other != own {
			p.idle -= len(p.classes[other]) << other
			p.classes[other] = nil
		}
	}
	if p.idle+len(buf) > p.MaxIdle {
		return
	}
	list := &p.classes[own]
	*list = append(*list, buf)
	p.idle += len(buf)
}

// Clear leaves the idle buffers to the garbage collector.
func (p *Pool) Clear() { *p = Pool{MaxIdle: p.MaxIdle} }
