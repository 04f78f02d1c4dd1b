package topokeeper.rules.pod_not_pinned_test

import data.topokeeper.rules.pod_not_pinned

_container(name, type, limits, requests) := {"name": name, "type": type, "resources": {"limits": limits, "requests": object.union(limits, requests)}}

_main(limits) := _container("main", "app", object.union({"memory": "1Gi"}, limits), {})

_logs := _container("logs", "app", {}, {})

_pod(containers, more) := {"podSets": [object.union({"path": "", "containers": containers}, more)]}

test_sidecar_without_limits if {
	got := pod_not_pinned.warn with input as _pod([_main({"cpu": "2", "hugepages-2Mi": "16Mi"}), _logs], {})
	got == {`spec.containers[1]: container "logs" has no cpu or memory limit, so the pod is Burstable and the CPUs of "main" are not pinned; give it CPU and memory limits that equal its requests`}
}

test_init_container_that_bursts if {
	setup := _container("setup", "init", {"cpu": "1", "memory": "1Gi"}, {"cpu": "100m"})
	got := pod_not_pinned.warn with input as _pod([setup, _main({"cpu": "4"})], {})
	got == {`spec.initContainers[0]: container "setup" requests less cpu than its limit, so the pod is Burstable and the CPUs of "main" are not pinned; give it CPU and memory limits that equal its requests`}
}

test_devices_show_the_intent[name] if {
	some name, given in {
		"from a plugin": _pod([_main({"cpu": "1", "example.com/nic": "1"}), _logs], {}),
		"from DRA": _pod([_main({"cpu": "1"}), _logs], {"claimTemplates": ["nic"]}),
	}
	count(pod_not_pinned.warn) == 1 with input as given
}

test_passes[name] if {
	some name, given in {
		"a small server": _pod([_main({"cpu": "2"}), _logs], {}),
		"no device after all": _pod([_main({"cpu": "2", "example.com/gpu": "0"}), _logs], {}),
		"part of a CPU": _pod([_main({"cpu": "4500m"}), _logs], {}),
		"meant to burst": _pod([_container("main", "app", {"cpu": "8", "memory": "1Gi"}, {"cpu": "4"}), _logs], {}),
		"Guaranteed": _pod([_main({"cpu": "8"}), _container("logs", "app", {"cpu": "100m", "memory": "1Gi"}, {"memory": "1073741824"})], {}),
		"a debugger": _pod([_main({"cpu": "8"}), _container("debug", "ephemeral", {}, {})], {}),
		"pod-level resources": _pod([_main({"cpu": "8"}), _logs], {"resources": {"limits": {"cpu": "9"}}}),
		"half a template": _pod([_main({"cpu": "8"}), _logs], {"partial": true}),
	}
	pod_not_pinned.warn == set() with input as given
}
