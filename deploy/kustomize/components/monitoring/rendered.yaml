# Code generated from the Helm chart by "make generate". DO NOT EDIT.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: topokeeper-dashboard
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/component: monitoring
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
    grafana_dashboard: "1"
data:
  topokeeper.json: |
    {
      "uid": "topokeeper",
      "title": "topokeeper",
      "tags": ["kubernetes", "numa"],
      "schemaVersion": 39,
      "refresh": "1m",
      "time": {"from": "now-3h", "to": "now"},
      "graphTooltip": 1,
      "templating": {
        "list": [
          {"name": "datasource", "type": "datasource", "query": "prometheus"},
          {
            "name": "node",
            "type": "query",
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "query": "label_values(topokeeper_ready, node)",
            "refresh": 2,
            "sort": 1,
            "multi": true,
            "includeAll": true,
            "allValue": ".*",
            "current": {"text": "All", "value": "$__all"}
          },
          {
            "name": "namespace",
            "type": "query",
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "query": "label_values(topokeeper_container_memory_bytes, namespace)",
            "refresh": 2,
            "sort": 1,
            "multi": true,
            "includeAll": true,
            "allValue": ".*",
            "current": {"text": "All", "value": "$__all"}
          },
          {
            "name": "resource",
            "type": "query",
            "datasource": {"type": "prometheus", "uid": "${datasource}"},
            "query": "label_values(topokeeper_zone_allocatable, resource)",
            "refresh": 2,
            "sort": 1,
            "current": {"text": "cpu", "value": "cpu"}
          }
        ]
      },
      "panels": [
        {
          "id": 1,
          "type": "stat",
          "title": "Agents ready",
          "description": "Agents whose object is current and whose policies are in force.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum(topokeeper_ready{node=~\"$node\"})", "instant": true}],
          "fieldConfig": {"defaults": {"decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}]}}, "overrides": []},
          "gridPos": {"x": 0, "y": 0, "w": 4, "h": 4}
        },
        {
          "id": 2,
          "type": "stat",
          "title": "Agents not ready",
          "description": "topokeeper doctor says why.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum(1 - topokeeper_ready{node=~\"$node\"})", "instant": true}],
          "fieldConfig": {"defaults": {"decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "gridPos": {"x": 4, "y": 0, "w": 4, "h": 4}
        },
        {
          "id": 3,
          "type": "stat",
          "title": "Nodes without NRI",
          "description": "Containers start unchecked on these.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum(1 - topokeeper_source_up{node=~\"$node\",source=\"nri\"})", "instant": true}],
          "fieldConfig": {"defaults": {"decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "gridPos": {"x": 8, "y": 0, "w": 4, "h": 4}
        },
        {
          "id": 4,
          "type": "stat",
          "title": "Policies refused",
          "description": "Agents and webhooks that still run older rules.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum(1 - topokeeper_policy_last_reload_successful{node=~\"$node\"})", "instant": true}],
          "fieldConfig": {"defaults": {"decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "gridPos": {"x": 12, "y": 0, "w": 4, "h": 4}
        },
        {
          "id": 5,
          "type": "stat",
          "title": "Pods rejected",
          "description": "By the kubelet, in the chosen time range.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum(increase(topokeeper_rejected_pods_total{node=~\"$node\"}[$__range]))", "instant": true}],
          "fieldConfig": {"defaults": {"decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "gridPos": {"x": 16, "y": 0, "w": 4, "h": 4}
        },
        {
          "id": 6,
          "type": "stat",
          "title": "Decisions lost",
          "description": "Events that missed the decision log, in the chosen time range.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum(increase(topokeeper_decision_log_lost_total{node=~\"$node\"}[$__range]))", "instant": true}],
          "fieldConfig": {"defaults": {"decimals": 0, "thresholds": {"mode": "absolute", "steps": [{"color": "green", "value": null}, {"color": "red", "value": 1}]}}, "overrides": []},
          "gridPos": {"x": 20, "y": 0, "w": 4, "h": 4}
        },
        {"id": 7, "type": "row", "title": "Zones", "gridPos": {"x": 0, "y": 4, "w": 24, "h": 1}},
        {
          "id": 8,
          "type": "timeseries",
          "title": "Free CPUs",
          "description": "The 20 zones with the fewest CPUs that no container holds.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "bottomk(20, topokeeper_zone_available{node=~\"$node\",resource=\"cpu\"})", "legendFormat": "{{node}} {{zone}}"}],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 0, "y": 5, "w": 8, "h": 8}
        },
        {
          "id": 9,
          "type": "timeseries",
          "title": "Share of $resource held",
          "description": "The 20 fullest zones.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "topk(20, 1 - topokeeper_zone_available{node=~\"$node\",resource=\"$resource\"} / (topokeeper_zone_allocatable > 0))",
              "legendFormat": "{{node}} {{zone}}"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "percentunit", "min": 0}, "overrides": []},
          "gridPos": {"x": 8, "y": 5, "w": 8, "h": 8}
        },
        {
          "id": 10,
          "type": "timeseries",
          "title": "Most $resource for one more pod",
          "description": "What one more pod can get within one zone, on the 20 roomiest nodes.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "topk(20, max by (node) (topokeeper_largest_pod{node=~\"$node\",resource=\"$resource\"}))", "legendFormat": "{{node}}"}],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 16, "y": 5, "w": 8, "h": 8}
        },
        {"id": 11, "type": "row", "title": "Locality", "gridPos": {"x": 0, "y": 13, "w": 24, "h": 1}},
        {
          "id": 12,
          "type": "timeseries",
          "title": "Least local containers",
          "description": "Estimated share of memory that is local to where the container runs.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "bottomk(10, topokeeper_container_locality_ratio{node=~\"$node\",namespace=~\"$namespace\"})",
              "legendFormat": "{{namespace}}/{{pod}}/{{container}}"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "percentunit", "min": 0}, "overrides": []},
          "gridPos": {"x": 0, "y": 14, "w": 8, "h": 8}
        },
        {
          "id": 13,
          "type": "timeseries",
          "title": "CPUs in use by zone",
          "description": "Needs eBPF.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (zone) (rate(topokeeper_container_cpu_seconds_total{node=~\"$node\",namespace=~\"$namespace\"}[$__rate_interval]))",
              "legendFormat": "{{zone}}"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 8, "y": 14, "w": 8, "h": 8}
        },
        {
          "id": 14,
          "type": "timeseries",
          "title": "Moves between zones",
          "description": "The containers whose threads change zone most. Needs eBPF.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "topk(10, rate(topokeeper_container_migrations_total{node=~\"$node\",namespace=~\"$namespace\"}[$__rate_interval]))",
              "legendFormat": "{{namespace}}/{{pod}}/{{container}}"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "gridPos": {"x": 16, "y": 14, "w": 8, "h": 8}
        },
        {"id": 15, "type": "row", "title": "Policy", "gridPos": {"x": 0, "y": 22, "w": 24, "h": 1}},
        {
          "id": 16,
          "type": "timeseries",
          "title": "Decisions",
          "description": "By point and strongest action.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (at, action) (rate(topokeeper_policy_decisions_total{node=~\"$node\"}[$__rate_interval]))",
              "legendFormat": "{{at}} {{action}}"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "gridPos": {"x": 0, "y": 23, "w": 8, "h": 8}
        },
        {
          "id": 17,
          "type": "timeseries",
          "title": "Findings on running containers",
          "description": "As of each node's last audit.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum by (rule, action) (topokeeper_audit_findings{node=~\"$node\"})", "legendFormat": "{{rule}} {{action}}"}],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 8, "y": 23, "w": 8, "h": 8}
        },
        {
          "id": 18,
          "type": "timeseries",
          "title": "Void rules",
          "description": "Evaluations that failed or overran.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "sum by (rule, cause) (rate(topokeeper_policy_voids_total{node=~\"$node\"}[$__rate_interval]))",
              "legendFormat": "{{rule}} {{cause}}"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "gridPos": {"x": 16, "y": 23, "w": 8, "h": 8}
        },
        {"id": 19, "type": "row", "title": "Agent", "gridPos": {"x": 0, "y": 31, "w": 24, "h": 1}},
        {
          "id": 20,
          "type": "timeseries",
          "title": "Latency, 99th percentile",
          "description": "Admission is added to every container start.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {
              "refId": "A",
              "expr": "histogram_quantile(0.99, sum by (le) (rate(topokeeper_admission_duration_seconds_bucket{node=~\"$node\"}[$__rate_interval])))",
              "legendFormat": "admission"
            },
            {
              "refId": "B",
              "expr": "histogram_quantile(0.99, sum by (le) (rate(topokeeper_snapshot_duration_seconds_bucket{node=~\"$node\"}[$__rate_interval])))",
              "legendFormat": "snapshot"
            },
            {
              "refId": "C",
              "expr": "histogram_quantile(0.99, sum by (le) (rate(topokeeper_publish_duration_seconds_bucket{node=~\"$node\"}[$__rate_interval])))",
              "legendFormat": "publish"
            }
          ],
          "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []},
          "gridPos": {"x": 0, "y": 32, "w": 8, "h": 8}
        },
        {
          "id": 21,
          "type": "timeseries",
          "title": "Writes of NodeResourceTopology",
          "description": "An idle node writes nothing.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum by (result) (rate(topokeeper_publish_writes_total{node=~\"$node\"}[$__rate_interval]))", "legendFormat": "{{result}}"}],
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "gridPos": {"x": 8, "y": 32, "w": 8, "h": 8}
        },
        {
          "id": 22,
          "type": "timeseries",
          "title": "Sources down",
          "description": "Agents that lack each source. One that is turned off does not count.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum by (source) (1 - topokeeper_source_up{node=~\"$node\"})", "legendFormat": "{{source}}"}],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 16, "y": 32, "w": 8, "h": 8}
        },
        {"id": 23, "type": "row", "title": "Guard", "gridPos": {"x": 0, "y": 40, "w": 24, "h": 1}},
        {
          "id": 24,
          "type": "timeseries",
          "title": "Refused bindings",
          "description": "In dryrun mode, those that would have been refused.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "sum by (cause, mode) (rate(topokeeper_guard_refusals_total[$__rate_interval]))", "legendFormat": "{{cause}}, {{mode}}"}],
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "gridPos": {"x": 0, "y": 41, "w": 8, "h": 8}
        },
        {
          "id": 25,
          "type": "timeseries",
          "title": "Waiting pods",
          "description": "Refused pods that have no node yet, by their requests. Pinned ones cannot go to another node.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {"refId": "A", "expr": "max by (shape) (topokeeper_guard_waiting_pods)", "legendFormat": "{{shape}}"},
            {"refId": "B", "expr": "max by (by) (topokeeper_guard_pinned_pods)", "legendFormat": "pinned by {{by}}"}
          ],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 8, "y": 41, "w": 8, "h": 8}
        },
        {
          "id": 26,
          "type": "timeseries",
          "title": "Longest wait",
          "description": "Such pods cause neither preemption nor scale-up.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "max by (shape) (topokeeper_guard_waiting_oldest_seconds)", "legendFormat": "{{shape}}"}],
          "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []},
          "gridPos": {"x": 16, "y": 41, "w": 8, "h": 8}
        },
        {
          "id": 27,
          "type": "timeseries",
          "title": "Nominations and unjudged bindings",
          "description": "The guard allows a binding when it cannot tell whether the pod fits.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {"refId": "A", "expr": "sum by (result) (rate(topokeeper_guard_nominations_total[$__rate_interval]))", "legendFormat": "{{result}}"},
            {"refId": "B", "expr": "sum by (reason) (rate(topokeeper_guard_unknown_total[$__rate_interval]))", "legendFormat": "cannot tell: {{reason}}"}
          ],
          "fieldConfig": {"defaults": {"unit": "ops", "min": 0}, "overrides": []},
          "gridPos": {"x": 0, "y": 49, "w": 8, "h": 8}
        },
        {
          "id": 28,
          "type": "timeseries",
          "title": "Nodes by the state of their room",
          "description": "Only bindings to a node with a valid room are checked for fit. Exactly one replica should decide.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [
            {"refId": "A", "expr": "max by (room) (topokeeper_guard_nodes)", "legendFormat": "{{room}}"},
            {"refId": "B", "expr": "sum(topokeeper_guard_leader)", "legendFormat": "deciding replicas"}
          ],
          "fieldConfig": {"defaults": {"unit": "short", "min": 0}, "overrides": []},
          "gridPos": {"x": 8, "y": 49, "w": 8, "h": 8}
        },
        {
          "id": 29,
          "type": "timeseries",
          "title": "Time to answer a binding, 99th percentile",
          "description": "It includes waiting for a busy node, of up to 2 s.",
          "datasource": {"type": "prometheus", "uid": "${datasource}"},
          "targets": [{"refId": "A", "expr": "histogram_quantile(0.99, sum by (outcome, le) (rate(topokeeper_guard_request_duration_seconds_bucket[$__rate_interval])))", "legendFormat": "{{outcome}}"}],
          "fieldConfig": {"defaults": {"unit": "s", "min": 0}, "overrides": []},
          "gridPos": {"x": 16, "y": 49, "w": 8, "h": 8}
        }
      ]
    }
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: topokeeper
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/component: monitoring
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: topokeeper
      app.kubernetes.io/instance: "topokeeper"
  podMetricsEndpoints:
    - port: metrics
      interval: 30s
      honorLabels: true
      relabelings:
        - {targetLabel: node, sourceLabels: [__meta_kubernetes_pod_node_name]}
        - {targetLabel: job, sourceLabels: [__meta_kubernetes_pod_label_app_kubernetes_io_component], replacement: topokeeper-$1}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: topokeeper
  namespace: "topokeeper"
  labels:
    app.kubernetes.io/component: monitoring
    app.kubernetes.io/instance: topokeeper
    app.kubernetes.io/name: topokeeper
    app.kubernetes.io/version: dev
spec:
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
