package replymem

import (
	"context"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"
)

// fairShare is the part of a budget that one holder may take however full it is.
const fairShare = 32

// Holder is whom a reply is counted against. One of its fields is set.
type Holder struct {
	Creator int64
	Client  netip.Addr // that has no token
	Subject string     // of any other token
}

// Budget is the memory that the replies of one kind of call may hold together.
type Budget struct {
	limit int64
	held  atomic.Int64 // changes under mu

	mu       sync.Mutex
	byHolder map[Holder]int64
	lacked   time.Time // when there was last no room
}

// NewBudget returns a budget of that many bytes. Zero lifts the limit.
func NewBudget(limit int64) *Budget { return &Budget{limit: limit, byHolder: map[Holder]int64{}} }

// Held returns the bytes that are lent.
func (b *Budget) Held() int64 { return b.held.Load() }

// ceiling returns how full the budget may get when a holder's loan grows from one
// size to another. Each step keeps room from the callers who have more. It needs the lock.
func (b *Budget) ceiling(holder Holder, from, to int64) int64 {
	switch otherLoans := b.byHolder[holder] - from; {
	case otherLoans+to <= b.limit/fairShare:
		return b.limit
	case otherLoans == 0:
		return b.limit / 16 * 15
	case from > 0: // Requests that hold memory must be able to finish, or they would wait for each other.
		return b.limit / 4 * 3
	default:
		return b.limit / 2
	}
}

// add needs the lock.
func (b *Budget) add(holder Holder, bytes int64) {
	b.held.Add(bytes)
	b.byHolder[holder] += bytes
	if b.byHolder[holder] == 0 {
		delete(b.byHolder, holder)
	}
}

// Loan is one request's part of a budget. A web page or a download makes several
// calls, and keeps the room of the largest. The zero value is empty, and nil grants all.
type Loan struct {
	mu     sync.Mutex
	budget *Budget
	holder Holder
	size   int64
	repaid bool // Work that outlives its request must not take the loan again.
}

type loanKey struct{}

// WithLoan returns a context whose replies are counted in a loan.
func WithLoan(ctx context.Context, loan *Loan) context.Context {
	return context.WithValue(ctx, loanKey{}, loan)
}

// LoanOf returns the context's loan, or nil.
func LoanOf(ctx context.Context) *Loan {
	loan, _ := ctx.Value(loanKey{}).(*Loan)
	return loan
}

// Charge says where the loan is to be taken, and for whom, unless it has been taken already.
func (l *Loan) Charge(budget *Budget, holder Holder) {
	if l == nil {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.size == 0 {
		l.budget, l.holder = budget, holder
	}
}

// grow makes the loan cover a reply of that many bytes, and reports whether it does.
func (l *Loan) grow(bytes int, force bool) bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.budget
	if b == nil || b.limit == 0 || l.repaid {
		return true
	}
	size := min(copies*int64(bytes), b.limit/2) // A larger reply could never be granted.
	if size <= l.size {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if !force && b.Held()+size-l.size > b.ceiling(l.holder, l.size, size) {
		b.lacked = time.Now()
		return false
	}
	b.add(l.holder, size-l.size)
	l.size = size
	return true
}

func (l *Loan) hasTurn() bool {
	if l == nil {
		return true
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	b := l.budget
	if b == nil || b.Held() <= b.limit/2 {
		return true
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.byHolder[l.holder]-l.size > b.limit/fairShare {
		b.lacked = time.Now()
		return false
	}
	return true
}

// Shrink gives back all but that much memory, as when only the encoded reply is left.
func (l *Loan) Shrink(memory int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if spare := l.size - int64(memory); spare > 0 {
		l.budget.mu.Lock()
		defer l.budget.mu.Unlock()
		l.budget.add(l.holder, -spare)
		l.size -= spare
	}
}

// Repay gives back all, for good.
func (l *Loan) Repay() {
	l.mu.Lock()
	l.repaid = true
	l.mu.Unlock()
	l.Shrink(0)
}

// Size returns the memory that the loan holds.
func (l *Loan) Size() int {
	if l == nil {
		return 0
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(l.size)
}

// WantedSince reports whether the loan's budget has lacked room for a reply since then.
func (l *Loan) WantedSince(then time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.budget == nil {
		return false
	}
	l.budget.mu.Lock()
	defer l.budget.mu.Unlock()
	return l.budget.lacked.After(then)
}
