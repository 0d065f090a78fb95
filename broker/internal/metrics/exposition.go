package metrics

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
)

type labels = prometheus.Labels

const (
	gauge   = prometheus.GaugeValue
	counter = prometheus.CounterValue
)

// series takes the metrics of one scrape.
type series chan<- prometheus.Metric

func (s series) add(kind prometheus.ValueType, name, help string, value int64, labels labels) {
	s.addFloat(kind, name, help, float64(value), labels)
}

func (s series) addFloat(kind prometheus.ValueType, name, help string, value float64, labels labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), kind, value)
}

func (s series) gauge(name, help string, value int64) { s.add(gauge, name, help, value, nil) }

func (s series) counter(name, help string, value int64) { s.add(counter, name, help, value, nil) }

// detailedName returns what /metrics/detailed calls a series, so that no sum counts it twice.
func detailedName(name string) string { return strings.Replace(name, "_", "_detailed_", 1) }

// label quotes a name that is not UTF-8, which a label must be.
func label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

// oneIf is the value of a gauge that stands for yes or no.
func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
