package web

import (
	"fmt"
	"math"
)

// A chart is drawn in percentages, so that its bars follow the page's width and its text does not.
const (
	plotTop, plotBottom = 8.0, 88.0
	gridLines           = 4
	axisLabels          = 4
)

// chart is bars in groups, one group to a day.
type chart struct {
	Title  string
	Series []string
	Grid   []tick
	Axis   []tick
	Days   []chartDay
	Empty  bool
}

// tick is a label on an axis.
type tick struct {
	At   percent
	Text string
}

type chartDay struct {
	Day  string
	Bars []bar
}

type bar struct {
	X, Y, Width, Height percent
	Text                string
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

type series struct {
	name   string
	values []float64 // noData for a day that has none
}

// noData is a value that has no bar, and a dash in the table.
const noData = -1

// scale is how a chart spells its values.
type scale struct {
	unit         float64 // The grid falls on round multiples of it.
	brief, exact func(float64) string
}

// newChart draws series that have a value for each day.
func newChart(title string, days []string, by scale, all ...series) chart {
	c, highest := chart{Title: title}, highestOf(all...)
	c.Empty = highest == 0
	step := roundUp(highest/by.unit/gridLines) * by.unit
	heightOf := func(value float64) percent { return percent(value / (step * gridLines) * (plotBottom - plotTop)) }
	for i := range gridLines + 1 {
		c.Grid = append(c.Grid, tick{At: plotBottom - heightOf(step*float64(i)), Text: by.brief(step * float64(i))})
	}
	for _, s := range all {
		c.Series = append(c.Series, s.name)
	}

	slot := 100 / percent(len(days))
	width := slot * 0.76 / percent(len(all))
	for i, day := range days {
		group := chartDay{Day: day}
		for j, s := range all {
			height, text := percent(0), "–"
			if value := s.values[i]; value != noData {
				height, text = heightOf(value), by.exact(value)
			}
			group.Bars = append(group.Bars, bar{
				X: slot*(percent(i)+0.12) + width*percent(j), Y: plotBottom - height, Width: width, Height: height, Text: text,
			})
		}
		c.Days = append(c.Days, group)
		if every := (len(days) + axisLabels - 1) / axisLabels; (len(days)-1-i)%every == 0 {
			c.Axis = append(c.Axis, tick{At: slot * (percent(i) + 0.5), Text: day[len("2006-"):]})
		}
	}
	return c
}

func highestOf(all ...series) (highest float64) {
	for _, s := range all {
		for _, value := range s.values {
			highest = max(highest, value)
		}
	}
	return highest
}

// roundUp returns the least of 1, 2, 5, 10, 20 and so on that is at least x.
func roundUp(x float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(max(x, 1))))
	for _, factor := range []float64{1, 2, 5} {
		if factor*power >= x {
			return factor * power
		}
	}
	return 10 * power
}

// share returns how long a bar is beside the longest.
func share(value, most int64) percent { return 100 * percent(value) / percent(max(most, 1)) }
