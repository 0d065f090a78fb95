// Package monitoring_test runs the alert rules and the dashboard of docs/monitoring on
// a real Prometheus, which scrapes a real cluster. Its tests have the tag tools.
package monitoring_test
