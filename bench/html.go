package bench

import (
	_ "embed"
	"html/template"
	"io"
	"math"
	"slices"

	"github.com/dustin/go-humanize"
)

// seriesPerChart is how many colours the page has.
const seriesPerChart = 8

//go:embed html.tmpl
var pageSource string

var pageTemplate = template.Must(template.New("page").Funcs(template.FuncMap{
	"count": wholeNumber, "ms": millisText, "at": latencyAt, "times": amplificationText,
	"bytes": func(n int64) string { return humanize.IBytes(uint64(max(n, 0))) },
}).Parse(pageSource))

// WriteHTML writes results as one page that loads nothing and runs no script.
func WriteHTML(w io.Writer, results Results) error {
	page := struct {
		Results
		Sections []*pageSection
		Failed   int
		Swept    bool
	}{Results: results}
	byScenario := map[string]*pageSection{}
	for _, m := range results.Measurements {
		s := byScenario[m.Scenario]
		if s == nil {
			s = &pageSection{Scenario: m.Scenario, Workload: m.Workload}
			byScenario[m.Scenario] = s
			page.Sections = append(page.Sections, s)
		}
		s.Rows = append(s.Rows, pageRow{Measurement: m, Colour: len(s.Rows) % seriesPerChart})
		if m.Error != "" {
			page.Failed++
		}
		if m.Storage != nil {
			s.Swept = true
			page.Swept = true
		}
	}
	for _, s := range page.Sections {
		s.layOut()
	}
	return pageTemplate.Execute(w, page)
}

// pageSection is one scenario.
type pageSection struct {
	Scenario, Workload string
	Swept              bool
	Rows               []pageRow
	Groups             []chartGroup
}

type pageRow struct {
	Measurement
	Colour int
	// The bar and its whisker, in percent of the section's highest rate.
	Bar, Low, High float64
}

// chartGroup shows as many rows as there are colours.
type chartGroup struct {
	Rows   []pageRow
	Charts []lineChart
}

func (s *pageSection) layOut() {
	top := 1.0
	for _, r := range s.Rows {
		top = max(top, r.Rate.Max, r.Rate.Median)
	}
	share := func(rate float64) float64 { return math.Round(max(rate, 0)/top*995) / 10 }
	for i := range s.Rows {
		r := &s.Rows[i]
		r.Bar = share(r.Rate.Median)
		r.Low = share(r.Rate.Min)
		r.High = share(r.Rate.Max)
	}
	for rows := range slices.Chunk(s.Rows, seriesPerChart) {
		charts := []lineChart{
			percentileChart("Confirm latency by percentile", rows, func(r pageRow) []Percentile { return r.Confirm }),
			percentileChart("Delivery latency by percentile", rows, func(r pageRow) []Percentile { return r.Delivery }),
			timeChart("Messages a second", rows, linearAxis(shortNumber), func(r pageRow, s Second) (float64, bool) {
				if slices.ContainsFunc(r.Repeats, func(r Repeat) bool { return r.Delivered > 0 }) {
					return s.Delivered, true
				}
				return s.Published, true
			}),
			timeChart("Confirm p99", rows, latencyAxis, func(_ pageRow, s Second) (float64, bool) { return float64(s.ConfirmP99), s.ConfirmP99 > 0 }),
			usageChart("Broker CPU, in cores", rows, func(u Usage) float64 { return u.Cores }),
			usageChart("Broker resident memory, in MiB", rows, func(u Usage) float64 { return float64(u.ResidentBytes) / (1 << 20) }),
			usageChart("Data directory, in MiB", rows, func(u Usage) float64 { return float64(u.DiskBytes) / (1 << 20) }),
		}
		charts = slices.DeleteFunc(charts, func(c lineChart) bool { return len(c.Lines) == 0 })
		if len(charts) > 0 {
			s.Groups = append(s.Groups, chartGroup{Rows: rows, Charts: charts})
		}
	}
}

func percentileChart(title string, rows []pageRow, curve func(pageRow) []Percentile) lineChart {
	var all []trace
	for _, r := range rows {
		t := trace{row: r}
		for _, p := range curve(r) {
			// Each further nine gets the same width, and the maximum comes last.
			nines := min(-math.Log10(1-min(max(p.Percent, 0), 100)/100), maxNines)
			t.points = append(t.points, chartPoint{x: nines, y: float64(p.Micros)})
		}
		all = append(all, t)
	}
	return plot(title, all, percentileAxis, latencyAxis)
}

// timeChart lays a row's repeats end to end, with a break between them.
func timeChart(title string, rows []pageRow, y axisMaker, value func(pageRow, Second) (float64, bool)) lineChart {
	var all []trace
	for _, r := range rows {
		offset := 0.0
		for _, repeat := range r.Repeats {
			t := trace{row: r}
			for _, s := range repeat.Series {
				if v, ok := value(r, s); ok {
					t.points = append(t.points, chartPoint{x: offset + s.End, y: v, blocked: s.Blocked})
				}
			}
			if n := len(repeat.Series); n > 0 {
				offset += repeat.Series[n-1].End
			}
			all = append(all, t)
		}
	}
	return plot(title, all, linearAxis(func(s float64) string { return shortNumber(s) + " s" }), y)
}

func usageChart(title string, rows []pageRow, value func(Usage) float64) lineChart {
	measured := false
	chart := timeChart(title, rows, linearAxis(shortNumber), func(_ pageRow, s Second) (float64, bool) {
		if s.Usage == nil {
			return 0, false
		}
		measured = measured || value(*s.Usage) > 0
		return value(*s.Usage), true
	})
	if !measured {
		return lineChart{}
	}
	return chart
}

func wholeNumber(n float64) string { return humanize.Commaf(math.Round(n)) }

// latencyAt returns the first point of a curve at or above a percentile.
func latencyAt(curve []Percentile, percent float64) float64 {
	for _, p := range curve {
		if p.Percent >= percent-1e-9 {
			return float64(p.Micros)
		}
	}
	return 0
}
