package producer

// signal wakes one worker, however often it is raised in the meantime.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// waitList wakes all who have joined it since it last did. The producer's lock guards it.
type waitList struct{ woken chan struct{} }

func (w *waitList) join() <-chan struct{} {
	if w.woken == nil {
		w.woken = make(chan struct{})
	}
	return w.woken
}

func (w *waitList) wake() {
	if w.woken != nil {
		close(w.woken)
		w.woken = nil
	}
}

// joined may stay true after the last waiter has given up.
func (w *waitList) joined() bool { return w.woken != nil }
