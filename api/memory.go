package api

import (
	"bytes"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gaojian/gaojian/internal/fault"
)

const (
	// smallRequest is what a request may hold uncounted, so that large ones cannot crowd out the usual.
	smallRequest = 16 << 10
	// copies is about how often a request's bytes are in memory while it is decoded and stored.
	copies = 4
	// An empty object is two bytes on the wire, and far more once decoded. A
	// request's weight is about what its objects and other values take then.
	objectWeight, valueWeight = 128, 16
	maxWeight                 = 48 << 20
)

var errTooManyValues = fault.New(fault.TooLarge, errBodyTooLarge.Reason, "the request has too many values; send it in parts")

// requestBudget is the memory that requests may hold together.
type requestBudget struct {
	limit int64 // zero for none
	used  atomic.Int64
}

// add counts bytes, or gives them back, and reports whether the total is within the limit.
func (b *requestBudget) add(bytes int64) bool { return b.used.Add(bytes) <= b.limit || b.limit == 0 }

// requestLoan is one request's part of the budget.
type requestLoan struct {
	budget *requestBudget
	mu     sync.Mutex // gRPC reads a body in a goroutine of its own
	size   int64
	repaid bool
}

func (l *requestLoan) counted() int64 { return max(l.size-copies*smallRequest, 0) }

func (l *requestLoan) grow(bytes int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.counted()
	l.size += int64(bytes)
	if more := l.counted() - before; more > 0 && !l.repaid && !l.budget.add(more) {
		return errOverloaded
	}
	return nil
}

func (l *requestLoan) repay() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.repaid && l.counted() > 0 {
		l.budget.add(-l.counted())
	}
	l.repaid = true
}

// meteredBody is an HTTP request's body that must arrive in time, and is counted as it does.
// Its declared length counts for nothing, since that costs a sender nothing.
type meteredBody struct {
	io.ReadCloser
	requestLoan
	control *http.ResponseController
}

func (s *Server) meterBody(w http.ResponseWriter, r *http.Request) *meteredBody {
	body := &meteredBody{ReadCloser: r.Body, requestLoan: requestLoan{budget: &s.memory}, control: http.NewResponseController(w)}
	// Only a connection that has been taken over cannot have deadlines.
	_ = body.control.SetReadDeadline(time.Now().Add(s.bodyTimeout))
	if r.ProtoMajor > 1 {
		body.control = nil // There the deadline is the body's alone.
	}
	r.Body = body
	return body
}

func (b *meteredBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF && b.control != nil {
		_ = b.control.SetReadDeadline(time.Time{}) // or it would cancel the call
	}
	if refusal := b.grow(copies * n); refusal != nil {
		return 0, refusal
	}
	return n, err
}

// jsonWeight weighs a JSON text, valid or not.
func jsonWeight(text []byte) (weight int) {
	for quoted := false; ; {
		marks := `",{[`
		if quoted {
			marks = `"\`
		}
		i := bytes.IndexAny(text, marks)
		if i < 0 {
			return weight
		}
		switch text[i] {
		case '"':
			quoted = !quoted
		case '\\':
			i++
		case '{':
			weight += objectWeight
		default:
			weight += valueWeight
		}
		text = text[min(i+1, len(text)):]
	}
}
