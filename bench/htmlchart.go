package bench

import (
	"fmt"
	"math"
	"strings"
)

// The plot area within the 520 by 240 viewBox of html.tmpl.
const (
	plotLeft, plotRight = 58, 496
	plotTop, plotBottom = 10, 214
)

const (
	maxNines = 5
	// maxDots is the longest line whose points are marked. A line of one point needs it.
	maxDots = 30
	// maxPlotted keeps the axes finite whatever a file of results holds.
	maxPlotted = 1e15
)

type chartPoint struct {
	x, y    float64
	blocked bool
}

// trace is a line before it is scaled.
type trace struct {
	row    pageRow
	points []chartPoint
}

type lineChart struct {
	Title          string
	XTicks, YTicks []chartTick
	Lines          []chartLine
}

type chartTick struct {
	At    float64
	Label string
}

type chartLine struct {
	Row    pageRow
	Points string
	Dots   []chartDot
}

type chartDot struct {
	X, Y    float64
	Blocked bool
}

// chartAxis maps values to the range from 0 to 1. Its ticks are at values.
type chartAxis struct {
	share func(float64) float64
	ticks []chartTick
}

type axisMaker func(low, high float64) chartAxis

// linearAxis runs from zero to a round number.
func linearAxis(label func(float64) string) axisMaker {
	return func(_, high float64) chartAxis {
		high = max(high, 0.01)
		step := math.Pow(10, math.Floor(math.Log10(high/5)))
		for _, factor := range []float64{1, 2, 5, 10} {
			if high <= 5*step*factor || factor == 10 {
				step *= factor
				break
			}
		}
		steps := math.Ceil(high / step)
		a := chartAxis{share: func(v float64) float64 { return v / (steps * step) }}
		for i := range int(steps) + 1 {
			a.ticks = append(a.ticks, chartTick{At: float64(i) * step, Label: label(float64(i) * step)})
		}
		return a
	}
}

// latencyAxis is logarithmic, over whole decades of microseconds.
func latencyAxis(low, high float64) chartAxis {
	first := math.Floor(math.Log10(max(low, 1)))
	last := max(math.Ceil(math.Log10(max(high, 1))), first+1)
	a := chartAxis{share: func(v float64) float64 { return (math.Log10(max(v, 1)) - first) / (last - first) }}
	for decade := int(first); decade <= int(last); decade++ {
		unit := min(decade/3, 2)
		hasMinorTicks := last-first <= 2 && decade < int(last)
		for _, factor := range []float64{1, 2, 5} {
			if factor == 1 || hasMinorTicks {
				label := shortNumber(factor*math.Pow10(decade-3*unit)) + []string{" µs", " ms", " s"}[unit]
				a.ticks = append(a.ticks, chartTick{At: factor * math.Pow10(decade), Label: label})
			}
		}
	}
	return a
}

func percentileAxis(_, _ float64) chartAxis {
	return chartAxis{
		share: func(nines float64) float64 { return nines / maxNines },
		ticks: []chartTick{
			{At: 0, Label: "min"},
			{At: math.Log10(2), Label: "50"},
			{At: 1, Label: "90"},
			{At: 2, Label: "99"},
			{At: 3, Label: "99.9"},
			{At: 4, Label: "99.99"},
			{At: maxNines, Label: "max"},
		},
	}
}

func shortNumber(v float64) string {
	switch {
	case v >= 1e6:
		return fmt.Sprintf("%.4gM", v/1e6)
	case v >= 1e3:
		return fmt.Sprintf("%.4gk", v/1e3)
	}
	return fmt.Sprintf("%.4g", v)
}

func plot(title string, traces []trace, makeX, makeY axisMaker) lineChart {
	bounded := func(v float64) float64 { return min(max(v, 0), maxPlotted) }
	var right, high float64
	low := maxPlotted
	for _, t := range traces {
		for _, p := range t.points {
			right = max(right, bounded(p.x))
			low = min(low, bounded(p.y))
			high = max(high, bounded(p.y))
		}
	}
	xAxis := makeX(0, right)
	yAxis := makeY(min(low, high), high)
	place := func(a chartAxis, v, from, to float64) float64 {
		return math.Round((from+a.share(bounded(v))*(to-from))*10) / 10
	}
	chart := lineChart{Title: title}
	for _, t := range xAxis.ticks {
		chart.XTicks = append(chart.XTicks, chartTick{At: place(xAxis, t.At, plotLeft, plotRight), Label: t.Label})
	}
	for _, t := range yAxis.ticks {
		chart.YTicks = append(chart.YTicks, chartTick{At: place(yAxis, t.At, plotBottom, plotTop), Label: t.Label})
	}
	for _, t := range traces {
		if len(t.points) == 0 {
			continue
		}
		line := chartLine{Row: t.row}
		var points strings.Builder
		for _, p := range t.points {
			dot := chartDot{
				X:       place(xAxis, p.x, plotLeft, plotRight),
				Y:       place(yAxis, p.y, plotBottom, plotTop),
				Blocked: p.blocked,
			}
			fmt.Fprintf(&points, "%g,%g ", dot.X, dot.Y)
			if p.blocked || len(t.points) <= maxDots {
				line.Dots = append(line.Dots, dot)
			}
		}
		line.Points = points.String()
		chart.Lines = append(chart.Lines, line)
	}
	return chart
}
