package httprules

import "container/list"

// learnerBytes is what a learner takes beside its key and its fields.
const learnerBytes = 512

// learner is a method and key that have no shared rule yet.
type learner struct {
	name     string // as appendRuleName gives it
	evidence evidence
	held     []stored // samples that wait for the rule, until the next commit at most

	rule     *Rule // set once there are enough samples
	offered  bool  // the rule has been handed over to be released
	declined bool  // but was not: the key was pinned, or had a payload
	asked    bool  // the cluster has been asked whether the key has a rule

	counted int // bytes, as learners last saw them
}

func (l *learner) key() []byte { return []byte(l.name[len(l.evidence.method)+len(" "):]) }

// learners forgets the keys that were seen longest ago when it is over its budget.
type learners struct {
	budget, bytes int
	byName        map[string]*list.Element
	recent        list.List // of *learner, the latest first
}

func (s *learners) find(name []byte) *learner {
	element := s.byName[string(name)]
	if element == nil {
		return nil
	}
	s.recent.MoveToFront(element)
	return element.Value.(*learner)
}

func (s *learners) add(name []byte, method string) *learner {
	l := &learner{name: string(name)}
	l.evidence.method = l.name[:len(method)]
	s.byName[l.name] = s.recent.PushFront(l)
	return l
}

// recount notes that l has grown. A forgotten key starts again from no samples.
func (s *learners) recount(l *learner) {
	bytes := learnerBytes + len(l.name) + 2*l.evidence.bytes // a rule takes as much again
	s.bytes, l.counted = s.bytes+bytes-l.counted, bytes
	for s.bytes > s.budget && s.recent.Len() > 1 {
		s.remove(s.recent.Back().Value.(*learner))
	}
}

func (s *learners) remove(l *learner) {
	if element := s.byName[l.name]; element != nil && element.Value == l {
		s.recent.Remove(element)
		delete(s.byName, l.name)
		s.bytes -= l.counted
	}
}
