package bench

import (
	"errors"
	"fmt"
	"io"
	"slices"
)

func (r Results) hasOneBroker() bool {
	return !slices.ContainsFunc(r.Measurements, func(m Measurement) bool { return m.Broker != r.Measurements[0].Broker })
}

// Compare writes how each median has changed. It returns an error if one is worse
// by more than threshold percent, has failed, is missing, or is no longer of the same workload.
// Brokers are matched by name, unless each side has only one.
func Compare(before, after Results, threshold float64, out io.Writer) error {
	if !(threshold >= 0 && threshold < 100) {
		return fmt.Errorf("--threshold must be a percentage from 0 to under 100, not %v", threshold)
	}
	anyBroker := before.hasOneBroker() && after.hasOneBroker()
	find := func(r Results, m Measurement) int {
		return slices.IndexFunc(r.Measurements, func(o Measurement) bool { return o.Scenario == m.Scenario && (anyBroker || o.Broker == m.Broker) })
	}
	g := grid{{"Scenario", "Broker", "Driver and durability", "Before", "After", "Change", "Verdict"}}
	var compared, bad, missing int
	for _, m := range after.Measurements {
		var old Measurement
		was := "-"
		change := "-"
		verdict := "ok"
		if i := find(before, m); i >= 0 {
			old = before.Measurements[i]
			was = old.scoreText()
		}
		switch {
		case m.Error != "":
			verdict = "FAILED: " + m.Error
		case old.Error != "" || old.medianScore() <= 0:
			g = append(g, []string{m.Scenario, m.Broker, m.conditions(), was, m.scoreText(), change, "no baseline"})
			continue
		case old.Workload != m.Workload || old.conditions() != m.conditions() || old.Metric != m.Metric:
			verdict = "NOT COMPARABLE: it was " + old.conditions() + ", " + old.Workload
		default:
			percent := (m.medianScore() - old.medianScore()) * 100 / old.medianScore()
			change = fmt.Sprintf("%+.1f%%", percent)
			if m.Metric == latencyMetric {
				percent = -percent
			}
			if percent < -threshold {
				verdict = "REGRESSION"
			}
		}
		compared++
		if verdict != "ok" {
			bad++
		}
		g = append(g, []string{m.Scenario, m.Broker, m.conditions(), was, m.scoreText(), change, verdict})
	}
	for _, old := range before.Measurements {
		if find(after, old) < 0 {
			g = append(g, []string{old.Scenario, old.Broker, old.conditions(), old.scoreText(), "-", "-", "NOT RUN"})
			missing++
		}
	}
	text := g.text()
	if before.Hardware != after.Hardware {
		text += "The results are from different machines or Go versions.\n"
	}
	_, err := io.WriteString(out, text)
	if compared == 0 {
		return errors.New("the two results have no completed scenario and broker in common")
	} else if bad+missing > 0 {
		return fmt.Errorf("%d of %d measurements are worse by more than %v%%, failed, were not run or are not comparable", bad+missing, compared+missing, threshold)
	}
	return err
}
