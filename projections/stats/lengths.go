package stats

import (
	"slices"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// bandStarts is the least seconds of video in each band of length. The first band is for an unknown length.
var bandStarts = [...]int64{0, 1, 60, 5 * 60, 20 * 60, 60 * 60}

// bands holds the openings of each band of length.
type bands [len(bandStarts)]sample

func (b *bands) of(seconds int64) *sample {
	next, _ := slices.BinarySearch(bandStarts[:], max(seconds, 0)+1)
	return &b[next-1]
}

func (b *bands) figures() (lengths []*apiv1.LengthBand) {
	for i := range b {
		o := b[i].figures("", "", 0)
		band := &apiv1.LengthBand{
			MinSeconds: bandStarts[i], Opens: o.GetOpens(), Measured: o.GetMeasured(), P50: o.GetP50(), P90: o.GetP90(), P95: o.GetP95(), P99: o.GetP99(),
		}
		if i+1 < len(bandStarts) {
			band.MaxSeconds = new(bandStarts[i+1] - 1)
		}
		lengths = append(lengths, band)
	}
	return lengths
}
