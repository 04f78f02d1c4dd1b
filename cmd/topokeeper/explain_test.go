package main

import "testing"

func TestExplain(t *testing.T)  { nodeTranscripts(t, "explain") }
func TestCapacity(t *testing.T) { nodeTranscripts(t, "capacity") }
