# For `promtool test rules`: a healthy half hour raises nothing, and then each fault raises its alert.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="banditstream-worker",instance="w"}', values: 1x30 0x30 }
      - { series: 'banditstream_gateway_connected', values: 1x30 0x30 }
      - { series: 'banditstream_gateway_requests_total{status="200"}', values: 0+100x60 }
      - { series: 'banditstream_gateway_requests_total{status="503"}', values: 0+1x30 80+50x29 }
      # A large backlog that is being worked off is no cause for alarm.
      - { series: 'banditstream_backlog_offsets{stage="clicks"}', values: 90000-1000x30 61000+1000x29 }
      - { series: 'banditstream_policy_delay_seconds_bucket{le="300"}', values: 0+10x30 300x29 }
      - { series: 'banditstream_policy_delay_seconds_bucket{le="1800"}', values: 0+10x60 }
      - { series: 'banditstream_policy_delay_seconds_bucket{le="+Inf"}', values: 0+10x60 }
      - { series: 'banditstream_partition_ready', values: 1x25 0x2 1x1 0x30 }
      - { series: 'banditstream_partition_restarts_total{instance="w"}', values: 0x20 9x9 14+5x29 }
      - { series: 'banditstream_events{task="a",fate="received"}', values: 0+1000x60 }
      - { series: 'banditstream_events{task="a",fate="invalid"}', values: 0+1x30 130+100x29 }
      - { series: 'banditstream_campaigns{health="refused"}', values: 0x30 1x30 }
    promql_expr_test:
      - expr: count_over_time(ALERTS{alertstate="firing"}[30m])
        eval_time: 30m
        exp_samples: []
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 60m
        exp_samples: [{ labels: "{}", value: 10 }]
