package faultnet

import "net"

// anchor is an idle connection to a listener's own port. While it lasts, the
// system gives that port to nobody who asks for a free one. Otherwise a stranger
// could answer at the address of a broker that refuses connections.
type anchor struct{ client, server net.Conn }

// dropAnchor must be the first to accept from l. Only TCP needs one.
func dropAnchor(l net.Listener) (a anchor, err error) {
	if _, tcp := l.(*net.TCPListener); !tcp {
		return a, nil
	}
	if a.client, err = net.Dial("tcp", l.Addr().String()); err != nil {
		return a, err
	}
	for {
		if a.server, err = l.Accept(); err != nil || a.server.RemoteAddr().String() == a.client.LocalAddr().String() {
			return a, err
		}
		_ = a.server.Close() // A client that came this early is one that keeps trying.
	}
}

func (a anchor) raise() {
	for _, end := range []net.Conn{a.client, a.server} {
		if end != nil {
			_ = end.Close()
		}
	}
}
