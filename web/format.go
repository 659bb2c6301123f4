package web

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/dustin/go-humanize"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type magnitude struct {
	size   int64
	suffix string
}

// count shortens a number as its language does: 79K, or 7.9万. It never rounds up.
func (l *locale) count(n int64) string {
	for _, m := range l.magnitudes {
		if n >= 100*m.size {
			return strconv.FormatInt(n/m.size, 10) + m.suffix
		} else if n >= m.size {
			return strconv.FormatFloat(float64(n/(m.size/10))/10, 'f', -1, 64) + m.suffix
		}
	}
	return strconv.FormatInt(n, 10)
}

// span spells a duration in its largest unit.
func (l *locale) span(d time.Duration) string {
	in := func(unit time.Duration) string { return humanize.Ftoa(math.Round(10*float64(d)/float64(unit)) / 10) }
	switch {
	case d >= 48*time.Hour:
		return l.t("%s days", in(24*time.Hour))
	case d >= time.Hour:
		return l.t("%s h", in(time.Hour))
	case d >= time.Minute:
		return l.t("%s min", in(time.Minute))
	case d >= time.Second:
		return l.t("%s s", in(time.Second))
	default:
		return l.t("%d ms", max(d.Milliseconds(), 0))
	}
}

// Day spells a date in the visitor's zone.
func (v *visit) Day(t *timestamppb.Timestamp) string {
	return t.AsTime().In(v.Zone).Format(v.dayLayout)
}

// When spells a date and a time in the visitor's zone.
func (v *visit) When(t *timestamppb.Timestamp) string {
	return t.AsTime().In(v.Zone).Format(v.dayLayout + " 15:04")
}

// Since spells how long ago something was.
func (v *visit) Since(t *timestamppb.Timestamp) string { return v.span(time.Since(t.AsTime())) }

// clock spells a video's length as a player does.
func clock(seconds int32) string {
	if seconds >= 3600 {
		return fmt.Sprintf("%d:%02d:%02d", seconds/3600, seconds/60%60, seconds%60)
	}
	return fmt.Sprintf("%d:%02d", seconds/60, seconds%60)
}

// length adds up the parts of an archive, as its owner or a viewer has it.
func length(archive any) int32 {
	switch a := archive.(type) {
	case interface{ GetParts() []*apiv1.Part }:
		return totalSeconds(a.GetParts())
	case *apiv1.PublicArchive:
		return totalSeconds(a.GetParts())
	default:
		return 0
	}
}

func totalSeconds[Part interface{ GetDurationSeconds() int32 }](parts []Part) int32 {
	var total int64
	for _, part := range parts {
		total += int64(part.GetDurationSeconds())
	}
	return int32(min(total, math.MaxInt32))
}

// initial returns the letter that stands in for a missing cover. It passes over a label such as 【4K】.
func initial(title string) string {
	_, rest, _ := strings.Cut(title, "】")
	for _, r := range rest + title {
		if unicode.IsLetter(r) {
			return string(unicode.ToUpper(r))
		}
	}
	return ""
}

// hue picks one of the style sheet's eight backgrounds for a missing cover.
func hue(aid int64) uint64 { return uint64(aid) * 0x9E3779B97F4A7C15 >> 61 }
