# SPDX-License-Identifier: GPL-2.0-only
# For promtool test rules. Each alert fires for the command "ill", and clears again. It stays quiet
# for "well", whose figures are just as large in a harmless way.
rule_files: [../../../Documentation/alerts.yml]
evaluation_interval: 1m

tests:
  - interval: 1m
    input_series:
      - {series: 'vmtop_stuck_seconds{command="ill",instance="web1"}', values: 0 0 15 75 0}
      - {series: 'vmtop_stuck_seconds{command="well",instance="web1"}', values: 0 3 3 3 0}
    alert_rule_test:
      - {alertname: VmtopWorkerStuck, eval_time: 1m}
      - alertname: VmtopWorkerStuck
        eval_time: 3m
        exp_alerts:
          - exp_labels: {command: ill, instance: web1, severity: critical}
            exp_annotations:
              summary: >-
                A worker of ill on web1 has served nothing else for 1m 15s. vmtop dump shows the
                line that it is on.
      - {alertname: VmtopWorkerStuck, eval_time: 4m}

  - interval: 1m
    input_series:
      - {series: 'vmtop_stall_seconds_count{command="ill"}', values: 0+4x15 60+0x15}
      - {series: 'vmtop_stall_seconds_bucket{command="ill",le="0.5"}', values: 0+1x15 15+0x15}
      - {series: 'vmtop_stall_seconds_count{command="well"}', values: 0+50x30}
      - {series: 'vmtop_stall_seconds_bucket{command="well",le="0.5"}', values: 0+50x30}
    promql_expr_test:
      - expr: count by (alertname, command) (ALERTS{alertstate="firing"})
        eval_time: 12m
        exp_samples: [{labels: '{alertname="VmtopLongStalls",command="ill"}', value: 1}]
      - {expr: ALERTS, eval_time: 25m}

  - interval: 1m
    input_series:
      - {series: 'vmtop_trace_flushes_total{command="ill"}', values: 0+12x20 240+0x20}
      - {series: 'vmtop_processes{command="ill"}', values: 4+0x40}
      - {series: 'vmtop_trace_flushes_total{command="well"}', values: 0+12x40}
      - {series: 'vmtop_processes{command="well"}', values: 200+0x40}
    promql_expr_test:
      - expr: count by (alertname, command) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples: [{labels: '{alertname="VmtopTracesFlushed",command="ill"}', value: 1}]
      - {expr: ALERTS, eval_time: 30m}

  # Any VM has many aborts as it warms up.
  - interval: 1m
    input_series:
      - {series: 'vmtop_trace_aborts_total{command="ill"}', values: 0+3000x40 120000+0x20}
      - {series: 'vmtop_processes{command="ill"}', values: 2+0x60}
      - {series: 'vmtop_trace_aborts_total{command="well"}', values: 0+3000x10 30000+0x50}
      - {series: 'vmtop_processes{command="well"}', values: 2+0x60}
    promql_expr_test:
      - expr: count by (alertname, command) (max_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 40m
        exp_samples: [{labels: '{alertname="VmtopTracesAborted",command="ill"}', value: 1}]
      - {expr: ALERTS, eval_time: 50m}

  - interval: 1m
    input_series:
      - {series: 'vmtop_requests_in_flight{command="ill"}', values: 40+0x80 900+0x10 40+0x10}
      - {series: 'vmtop_requests_in_flight{command="well"}', values: 900+0x102}
    promql_expr_test:
      - expr: count by (alertname, command) (ALERTS{alertstate="firing"})
        eval_time: 88m
        exp_samples: [{labels: '{alertname="VmtopRequestsPilingUp",command="ill"}', value: 1}]
      - {expr: ALERTS, eval_time: 100m}
