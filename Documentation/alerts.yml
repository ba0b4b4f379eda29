# SPDX-License-Identifier: GPL-2.0-only
# Prometheus's alert rules for vmtop serve. fleets.md explains them.
groups:
  - name: vmtop
    rules:
      - alert: VmtopWorkerStuck
        expr: vmtop_stuck_seconds > 10
        labels:
          severity: critical
        annotations:
          summary: >-
            A worker of {{ $labels.command }} on {{ $labels.instance }} has served nothing else
            for {{ $value | humanizeDuration }}. vmtop dump shows the line that it is on.

      - alert: VmtopLongStalls
        expr: >-
          increase(vmtop_stall_seconds_count[5m])
          - ignoring (le) increase(vmtop_stall_seconds_bucket{le="0.5"}[5m]) > 5
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.command }} on {{ $labels.instance }} keeps stalling for over half a second.
            vmtop report --view stalls shows where.

      - alert: VmtopTracesFlushed
        expr: increase(vmtop_trace_flushes_total[5m]) / (vmtop_processes > 0) > 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.command }} on {{ $labels.instance }} keeps throwing away its compiled code.
            vmtop report --view jit names the limit to raise.

      - alert: VmtopTracesAborted
        expr: rate(vmtop_trace_aborts_total[5m]) / (vmtop_processes > 0) > 10
        for: 30m
        labels:
          severity: info
        annotations:
          summary: >-
            {{ $labels.command }} on {{ $labels.instance }} keeps failing to compile traces.
            vmtop report --view jit shows the lines and the reasons.

      - alert: VmtopRequestsPilingUp
        expr: >-
          avg_over_time(vmtop_requests_in_flight[2m])
          > 100 + 3 * avg_over_time(vmtop_requests_in_flight[1h] offset 15m)
        for: 3m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.command }} on {{ $labels.instance }} has {{ $value | humanize }} requests
            in flight, far more than usual. vmtop report -e latency shows what they wait for.
