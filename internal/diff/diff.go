// Package diff compares two sorted sequences in both directions.
package diff

import (
	"cmp"
	"iter"
)

// Pairs walks two slices that are each sorted by a unique key, and yields every
// key's element from both. The side that lacks a key gives nil.
func Pairs[L, R any, K cmp.Ordered](left []L, leftKey func(L) K, right []R, rightKey func(R) K) iter.Seq2[*L, *R] {
	return func(yield func(*L, *R) bool) {
		for len(left) > 0 || len(right) > 0 {
			var order int
			switch {
			case len(right) == 0:
				order = -1
			case len(left) == 0:
				order = 1
			default:
				order = cmp.Compare(leftKey(left[0]), rightKey(right[0]))
			}
			var (
				l *L
				r *R
			)
			if order <= 0 {
				l, left = &left[0], left[1:]
			}
			if order >= 0 {
				r, right = &right[0], right[1:]
			}
			if !yield(l, r) {
				return
			}
		}
	}
}
