package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/dustin/go-humanize"
)

// threeDigits rounds to what a benchmark can tell apart.
func threeDigits(x float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(x, 'g', 3, 64), 64)
	return humanize.Commaf(rounded)
}

func millisText(micros float64) string {
	if micros == 0 {
		return "-"
	}
	return threeDigits(micros/1000) + " ms"
}

func (m *Measurement) scoreText() string {
	switch {
	case m.Error != "":
		return "failed"
	case m.Metric == latencyMetric:
		return "p99 " + millisText(m.ConfirmP99.Median)
	}
	return threeDigits(m.Rate.Median) + "/s"
}

func (m *Measurement) conditions() string { return m.Driver + ", " + m.Durability }

func (r Results) figureGrid() grid {
	g := grid{{"Scenario", "Broker", "Driver and durability", "Runs", "Messages/s", "Range", "Confirm p99", "Cores", "Memory", "Written"}}
	for _, m := range r.Measurements {
		runs := strconv.Itoa(len(m.Repeats))
		if m.Error != "" {
			runs += ", failed"
		}
		row := []string{m.Scenario, m.Broker, m.conditions(), runs, "-", "-", millisText(m.ConfirmP99.Median), "-", "-", "-"}
		if len(m.Repeats) > 0 {
			row[4] = threeDigits(m.Rate.Median)
			row[5] = threeDigits(m.Rate.Min) + "–" + threeDigits(m.Rate.Max)
		}
		if u := m.medianUsage(); u != nil {
			row[7] = fmt.Sprintf("%.2f", u.Cores)
			row[8] = humanize.IBytes(uint64(u.ResidentBytes))
			row[9] = humanize.IBytes(uint64(u.WrittenBytes))
		}
		g = append(g, row)
	}
	return g
}

// ratioGrids sets the first broker against each of the others. A sweep has none:
// its first cell is no baseline, and its measurements are in the order of cells.
func (r Results) ratioGrids() (grids []grid) {
	if r.swept() {
		return nil
	}
	var first Measurement
	var others []string
	for _, m := range r.Measurements {
		if m.Broker == r.Measurements[0].Broker {
			first = m
			continue
		}
		if !slices.Contains(others, m.Broker) {
			others = append(others, m.Broker)
			grids = append(grids, grid{{"Scenario", first.Broker, m.Broker, "Ratio", "Range of the pairs", "Driver", "Durability"}})
		}
		ratio := "-"
		pairs := "-"
		if first.Error == "" && m.Error == "" && m.medianScore() > 0 {
			low := math.Inf(1)
			high := 0.0
			for i := range min(len(first.Repeats), len(m.Repeats)) {
				pair := first.score(first.Repeats[i]) / m.score(m.Repeats[i])
				low = min(low, pair)
				high = max(high, pair)
			}
			ratio = threeDigits(first.medianScore()/m.medianScore()) + "×"
			pairs = threeDigits(low) + "–" + threeDigits(high) + "×"
		}
		g := &grids[slices.Index(others, m.Broker)]
		*g = append(*g, []string{m.Scenario, first.scoreText(), m.scoreText(), ratio, pairs, m.Driver, first.Durability + " / " + m.Durability})
	}
	return grids
}

// String returns the medians as tables for a terminal, with the ratios of the
// first broker to the others.
func (r Results) String() string {
	if r.swept() {
		return r.storageGrid().text()
	}
	text := r.figureGrid().text()
	for _, g := range r.ratioGrids() {
		text += "\n" + g.text()
	}
	return text
}

func writeMarkdown(w io.Writer, r Results) error {
	h := r.Hardware
	text := markdownText(fmt.Sprintf("Measured on %s: %s, %d cores, %s, %s, %s. Figures are medians over the runs.",
		r.Started.Format(time.DateOnly), cmp.Or(h.CPU, "unknown CPU"), h.Cores, humanize.IBytes(uint64(h.MemoryBytes)), h.OS, h.Go)) + "\n"
	workloads := grid{{"Scenario", "Workload"}}
	products := grid{{"Broker", "Product"}}
	failures := grid{{"Scenario", "Broker", "Error"}}
	once := func(g *grid, name, value string) {
		if value != "" && !slices.ContainsFunc((*g)[1:], func(row []string) bool { return row[0] == name }) {
			*g = append(*g, []string{name, value})
		}
	}
	for _, m := range r.Measurements {
		once(&workloads, m.Scenario, m.Workload)
		once(&products, m.Broker, m.Product)
		if m.Error != "" {
			failures = append(failures, []string{m.Scenario, m.Broker, m.Error})
		}
	}
	for _, g := range append(r.ratioGrids(), r.storageGrid(), r.figureGrid(), failures, workloads, products) {
		if len(g) > 1 {
			text += "\n" + g.markdown()
		}
	}
	_, err := io.WriteString(w, text)
	return err
}
