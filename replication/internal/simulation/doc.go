// Package simulation has the tests that build and run the simulation of a whole
// cluster, which is package world. See docs/internals/testing.md.
//
// They build it themselves because it needs an overlay: the broker's imports of
// sync become imports of bubblesync, and to test the simulation itself, a fix
// may be taken out.
package simulation
