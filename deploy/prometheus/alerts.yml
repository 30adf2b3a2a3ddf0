# Each alert has an entry in docs/runbook.md.
groups:
  - name: banditstream
    rules:
      - alert: BanditstreamNoWorker
        expr: absent(up{job="banditstream-worker"} == 1)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No worker is running, so nothing is learned and pauses do not take effect."

      - alert: BanditstreamInstanceDown
        expr: up{job=~"banditstream-.*"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: BanditstreamGatewayCutOff
        expr: banditstream_gateway_connected == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot reach Kafka."

      - alert: BanditstreamGatewayRefusing
        expr: >-
          sum(rate(banditstream_gateway_requests_total{status=~"429|5.."}[5m]))
          / sum(rate(banditstream_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Gateways refuse over 5% of requests."

      - alert: BanditstreamBacklog
        expr: >-
          max by (stage) (min_over_time(banditstream_backlog_offsets[10m])) > 10000
          and max by (stage) (deriv(banditstream_backlog_offsets[10m])) >= 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The backlog of {{ $labels.stage }} is not shrinking."

      - alert: BanditstreamPolicyStale
        expr: >-
          histogram_quantile(0.5, sum by (le) (rate(banditstream_policy_delay_seconds_bucket[10m])))
          > 300
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "New policies rest on impressions that are over five minutes old."

      - alert: BanditstreamRestoreSlow
        expr: banditstream_partition_ready == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.topic }}-{{ $labels.partition }} is still restoring."

      - alert: BanditstreamPartitionRestarts
        expr: sum by (instance) (increase(banditstream_partition_restarts_total[15m])) > 20
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} keeps recovering from faults."

      - alert: BanditstreamInvalidEvents
        expr: >-
          sum(delta(max by (task, kind) (banditstream_events{fate="invalid"})[15m:1m]))
          / sum(delta(max by (task, kind) (banditstream_events{fate="received"})[15m:1m])) > 0.01
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Over 1% of events are invalid."

      - alert: BanditstreamCampaignRefused
        expr: max(banditstream_campaigns{health="refused"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "A change to a campaign was refused."
