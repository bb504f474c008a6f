package batch

import "math/bits"

const smallestBuffer = 512

// BufferSize rounds n up to a size that a Pool hands out.
func BufferSize(n int) int { return 1 << class(n) }

func class(n int) int { return bits.Len(uint(max(n, smallestBuffer) - 1)) }

// Pool recycles buffers. Unlike a sync.Pool, it caps what lies idle, so the
// producer's memory follows its budget. It is not safe for concurrent use.
type Pool struct {
	Limit int // on the buffers in use and the idle ones together, which only the idle ones heed

	held    int // in use or idle
	classes [bits.UintSize][][]byte
}

// Get returns a buffer of BufferSize(n) bytes.
func (p *Pool) Get(n int) []byte {
	if buf := p.pop(class(n)); buf != nil {
		return buf
	}
	// The other sizes make way, or those that nobody wants any more would stay for good.
	p.held += BufferSize(n)
	for other := 0; other < len(p.classes) && p.held > p.Limit; {
		buf := p.pop(other)
		if p.held -= len(buf); buf == nil {
			other++
		}
	}
	return make([]byte, BufferSize(n))
}

func (p *Pool) pop(class int) (buf []byte) {
	if list := p.classes[class]; len(list) > 0 {
		last := len(list) - 1
		buf, list[last], p.classes[class] = list[last], nil, list[:last]
	}
	return buf
}

// Put takes back a buffer from Get.
func (p *Pool) Put(buf []byte) {
	if p.held > p.Limit {
		p.held -= len(buf)
		return
	}
	list := &p.classes[class(len(buf))]
	*list = append(*list, buf)
}

// Clear leaves the idle buffers to the garbage collector.
func (p *Pool) Clear() {
	for class, list := range p.classes {
		p.held, p.classes[class] = p.held-len(list)<<class, nil
	}
}
