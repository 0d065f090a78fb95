// Package upgrade upgrades a cluster of the last release to this tree's build,
// node by node and under load. Its tests have the build tag "upgrade" and need
// that release's binary in SILTMQ_TEST_RELEASE, which "make upgrade" sees to.
package upgrade
