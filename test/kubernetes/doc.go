// Package kubernetes runs the manifest of docs/guide without Kubernetes. The tests
// play the kubelet and the cluster's DNS, and each pod is a process in a network
// namespace of its own, with the manifest's arguments, variables, probes and preStop.
//
// They need root and the tag tools. The test program moves into a new network
// first, so that it can reach no other resolver or host.
package kubernetes
