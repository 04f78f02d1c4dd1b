# For `promtool test rules`. On node ill every alert fires. On node well nothing does, despite faults that pass.
rule_files: [helm/topokeeper/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{node="ill", job="topokeeper-agent"}', values: 0x30}
      - {series: 'topokeeper_ready{node="ill"}', values: 0x30}
      - {series: 'topokeeper_source_up{node="ill", source="nri"}', values: 0x30}
      - {series: 'topokeeper_source_up{node="ill", source="cri"}', values: 0x30}
      - {series: 'topokeeper_resource_excluded{node="ill", resource="hugepages-1Gi"}', values: 1x30}
      - {series: 'topokeeper_policy_last_reload_successful{node="ill"}', values: 0x30}
      - {series: 'topokeeper_policy_voids_total{node="ill", rule="errs"}', values: 0+1x30}
      - {series: 'topokeeper_policy_rule_suspended{node="ill", rule="loops"}', values: 1x30}
      - {series: 'topokeeper_admission_duration_seconds_bucket{node="ill", le="0.128"}', values: 0+1x30}
      - {series: 'topokeeper_admission_duration_seconds_bucket{node="ill", le="0.512"}', values: 0+2x30}
      - {series: 'topokeeper_admission_duration_seconds_bucket{node="ill", le="+Inf"}', values: 0+2x30}
      - {series: 'topokeeper_decision_log_lost_total{node="ill", reason="store"}', values: 0x25 1x5}
      - {series: 'topokeeper_rejected_pods_total{node="ill", reason="TopologyAffinityError"}', values: 0+1x30}
      - {series: 'topokeeper_zone_hugepages_missing_bytes{node="ill"}', values: 2097152x30}
      - {series: 'topokeeper_ebpf_map_full_total{node="ill"}', values: 0+1x30}

      - {series: 'up{node="well", job="other"}', values: 0x30}
      - {series: 'topokeeper_ready{node="well"}', values: 1x27 0x3}
      - {series: 'topokeeper_source_up{node="well", source="nri"}', values: 1x27 0x3}
      - {series: 'topokeeper_resource_excluded{node="well", resource="example.com/cpu"}', values: 1x30}
      - {series: 'topokeeper_policy_voids_total{node="well", rule="errs"}', values: 0x15 1x15}
      - {series: 'topokeeper_admission_duration_seconds_bucket{node="well", le="0.128"}', values: 0+99x30}
      - {series: 'topokeeper_admission_duration_seconds_bucket{node="well", le="0.512"}', values: 0+100x30}
      - {series: 'topokeeper_admission_duration_seconds_bucket{node="well", le="+Inf"}', values: 0+100x30}
      - {series: 'topokeeper_decision_log_lost_total{node="well", reason="store"}', values: 0 5x30}
      - {series: 'topokeeper_rejected_pods_total{node="well", reason="TopologyAffinityError"}', values: 0x25 1x5}
      - {series: 'topokeeper_zone_hugepages_missing_bytes{node="well"}', values: 0x30}
    promql_expr_test:
      - expr: count by (node, alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{node="ill", alertname="TopokeeperDown"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperNotReady"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperAdmissionOff"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperSourceDown"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperCoreResourceExcluded"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperPolicyRefused"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperRuleVoid"}', value: 2}
          - {labels: '{node="ill", alertname="TopokeeperAdmissionSlow"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperDecisionsLost"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperPodsRejected"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperHugepagesMissing"}', value: 1}
          - {labels: '{node="ill", alertname="TopokeeperCountersFull"}', value: 1}

  - name: a guard in trouble
    interval: 1m
    input_series:
      - {series: 'topokeeper_guard_waiting_oldest_seconds{shape="cpu=6"}', values: 0+60x30}
      - {series: 'topokeeper_guard_pinned_pods{by="kueue"}', values: 1x30}
      - {series: 'topokeeper_guard_leader{pod="a"}', values: 0x30}
      - {series: 'topokeeper_guard_leader{pod="b"}', values: 0x30}
      - {series: 'topokeeper_guard_unknown_total{reason="stale"}', values: 0+15x30}
      - {series: 'topokeeper_guard_unknown_total{reason="digest"}', values: 0x30}
      - {series: 'topokeeper_guard_request_duration_seconds_count{outcome="allowed"}', values: 0+100x30}
      - {series: 'topokeeper_guard_request_duration_seconds_count{outcome="forwarded"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="TopokeeperPodsWaiting"}', value: 1}
          - {labels: '{alertname="TopokeeperPodsPinned"}', value: 1}
          - {labels: '{alertname="TopokeeperGuardNoLeader"}', value: 1}
          - {labels: '{alertname="TopokeeperGuardCannotTell"}', value: 1}

  - name: a guard with a standby, short waits and few bindings that it cannot judge
    interval: 1m
    input_series:
      - {series: 'topokeeper_guard_waiting_oldest_seconds{shape="cpu=6"}', values: 0x25 60+60x4}
      - {series: 'topokeeper_guard_pinned_pods{by="kueue"}', values: 0x27 1x2}
      - {series: 'topokeeper_guard_leader{pod="a"}', values: 1x30}
      - {series: 'topokeeper_guard_leader{pod="b"}', values: 0x30}
      - {series: 'topokeeper_guard_unknown_total{reason="stale"}', values: 0+3x30}
      - {series: 'topokeeper_guard_request_duration_seconds_count{outcome="allowed"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
