// Package e2e tests the chart and the agent on a real node: the lab's, which has two zones,
// containerd and the kubelet. The tests have the build tag e2e, and run as root:
//
//	test/lab/numa-lab setup        # once
//	make e2e                       # boots the lab, runs every test, takes it down
//	make e2e RUN='TestUninstall'
//
// To keep the lab up between runs:
//
//	make e2e-build && test/lab/numa-lab up
//	cd test/e2e && ../lab/numa-lab exec ../../bin/e2e.test -test.v -test.run TestUninstall
//
// TestMain loads dist/topokeeper.tar and installs the chart as release topokeeper in namespace
// topokeeper, with default values but for a policy timeout that suits an emulator. Zone node-0 has
// CPUs 0-3, of which CPU 0 is reserved, and node-1 has CPUs 4-7. Pods go in namespace default.
//
// The tests share that one node, so none is parallel and each restores what it changed. A helper
// that changes something registers the undoing itself, and returns once the change is in force.
// Helpers that take t fail the test. Those that return an error are for use inside eventually.
//
//	harness_test.go          run, kubectl, helm, topokeeper, apply, eventually, and the client core
//	harness_pods_test.go     newPod, pinned, shared, createPod, startPod, awaitPod, deletePod, podEvents, awaitEvent
//	harness_agent_test.go    readNRT, awaitAvailable, awaitAttribute, setPolicies, metric, agentPod, killAgent
//	harness_node_test.go     onNode, copyToNode, writeOnNode, buildProgram, reconfigureKubelet, restartDaemon
//
// Everything is slow under emulation: a pod's life takes ten seconds, and a kubelet restart twice that.
package e2e
