//go:build !linux

package main

// addProbe adds nothing, as only a Linux machine can be a node.
func (*nodeSource) addProbe() {}
