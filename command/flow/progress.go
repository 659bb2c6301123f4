package flow

// Take returns the spans that have begun since it was last called, and leaves them out
// of Spans. Later entries still update them. So a caller can keep one page of a long timeline.
func (t *Timeline) Take() []*Span {
	spans := t.spans
	t.spans = nil
	return spans
}

// Progress counts the pending revision's tasks, and those of them that are done.
func (t *Timeline) Progress() (tasks, done int) {
	for _, span := range t.current {
		if Done(span.Status) {
			done++
		}
	}
	return len(t.current), done
}
