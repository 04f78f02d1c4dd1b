# Prometheus rules. They expect the labels job and node that the chart's PodMonitor gives.
groups:
  - name: topokeeper
    rules:
      - alert: TopokeeperDown
        expr: up{job=~"topokeeper-(agent|webhook|guard)"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} on {{ $labels.node }} does not answer"
          description: Its checks are skipped, and an agent's NodeResourceTopology goes stale. Look at the pod's events and log.

      - alert: TopokeeperNotReady
        expr: topokeeper_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The agent on {{ $labels.node }} is not ready
          description: The scheduler may be using stale figures, or your policies are not in force. `topokeeper doctor --node {{ $labels.node }}` says which.

      - alert: TopokeeperAdmissionOff
        expr: topokeeper_source_up{source="nri"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} has no NRI connection
          description: Containers start unchecked. Turn NRI on with `topokeeper enable-nri`, or set nri.enabled=false if you do not want it.

      - alert: TopokeeperSourceDown
        expr: topokeeper_source_up{source!~"nri|policy"} == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent on {{ $labels.node }} lacks {{ $labels.source }}
          description: "`topokeeper doctor --node {{ $labels.node }}` gives the cause and the remedy."

      - alert: TopokeeperCoreResourceExcluded
        expr: topokeeper_resource_excluded{resource=~"cpu|memory|hugepages-.*"} == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.resource }} is excluded on {{ $labels.node }}"
          description: The topology-aware scheduler refuses this node to every pod that asks for it. Remove the exclusion unless that is meant.

      - alert: TopokeeperPolicyRefused
        expr: topokeeper_policy_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The newest policies were refused on {{ $labels.node }}
          description: Older rules are in force. The pod's log has the file and line.

      - alert: TopokeeperRuleVoid
        expr: >-
          sum by (job, node, rule) (rate(topokeeper_policy_voids_total[10m])) > 0
          or max by (job, node, rule) (topokeeper_policy_rule_suspended) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Rule {{ $labels.rule }} keeps failing or overrunning on {{ $labels.node }}
          description: It decides nothing meanwhile. `topokeeper decisions --rule {{ $labels.rule }}` shows the inputs and the error.

      - alert: TopokeeperAdmissionSlow
        expr: histogram_quantile(0.9, sum by (node, le) (rate(topokeeper_admission_duration_seconds_bucket[10m]))) > 0.128
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Containers on {{ $labels.node }} wait long for the agent
          description: The runtime creates one container at a time while it waits. Look for a slow rule, a slow disk or a CPU limit on the agent.

      - alert: TopokeeperDecisionsLost
        expr: sum by (job, node, reason) (increase(topokeeper_decision_log_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The decision log on {{ $labels.node }} is losing events ({{ $labels.reason }})
          description: Check that the state directory's disk is not full or slow.

      - alert: TopokeeperPodsRejected
        expr: sum by (node, reason) (increase(topokeeper_rejected_pods_total[15m])) > 3
        labels: {severity: warning}
        annotations:
          summary: The kubelet on {{ $labels.node }} keeps rejecting pods with {{ $labels.reason }}
          description: The scheduler sends it pods that fit no zone. `topokeeper explain` says why for each, and guard.enabled=true prevents it.

      - alert: TopokeeperHugepagesMissing
        expr: topokeeper_zone_hugepages_missing_bytes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.zone }} of {{ $labels.node }} has less {{ $labels.resource }} than the kubelet believes"
          description: A pod that is given these pages will not get them. Find what holds them outside Kubernetes.

      - alert: TopokeeperCountersFull
        expr: increase(topokeeper_ebpf_map_full_total[1h]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.node }} runs more containers than the eBPF map holds"
          description: Those that did not fit have no CPU figures by zone.

      - alert: TopokeeperPodsWaiting
        expr: max by (shape) (topokeeper_guard_waiting_oldest_seconds) > 600
        labels: {severity: warning}
        annotations:
          summary: A pod that asks for {{ $labels.shape }} has waited for {{ $value | humanizeDuration }}
          description: The guard finds no node for it, and it causes neither preemption nor scale-up. `kubectl describe pod` gives the reason. Add a node or make room.

      - alert: TopokeeperPodsPinned
        expr: max by (by) (topokeeper_guard_pinned_pods) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Pods are pinned by {{ $labels.by }} to a node that the guard refuses
          description: They cannot go elsewhere. Their Warning Events name the node. Make room on it, or have the pods created again.

      - alert: TopokeeperGuardNoLeader
        expr: max(topokeeper_guard_leader) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No replica of the guard decides
          description: Pods are bound unchecked. The guard's log says why it cannot hold its Lease.

      - alert: TopokeeperGuardCannotTell
        expr: >-
          sum by (reason) (increase(topokeeper_guard_unknown_total[15m])) > 10
          and on () sum(rate(topokeeper_guard_unknown_total[15m]))
          > 0.1 * sum(rate(topokeeper_guard_request_duration_seconds_count{outcome!="forwarded"}[15m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The guard allows many bindings that it cannot judge ({{ $labels.reason }})
          description: The kubelet may reject those pods. `topokeeper doctor` names the nodes whose agent is away or outdated.
