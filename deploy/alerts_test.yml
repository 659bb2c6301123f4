# For `promtool test rules`: the alerts whose expressions are more than a threshold.
rule_files: [alerts.yml]
tests:
  - name: a missing scheduler pages, but not while a switch has paused merging
    interval: 1m
    input_series:
      - {series: 'gaojian_switch_on{switch="read-only"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: GaojianNoScheduler, exp_alerts: []}
      - eval_time: 20m
        alertname: GaojianNoScheduler
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No instance has the role scheduler, so counts, schedules and jobs stand still."}
  - name: failed calls count over all instances, and a caller's own mistakes do not
    interval: 1m
    input_series:
      - {series: 'gaojian_api_calls_total{instance="a", code="OK"}', values: 0+60x30}
      - {series: 'gaojian_api_calls_total{instance="a", code="InvalidArgument"}', values: 0+30x30}
      - {series: 'gaojian_api_calls_total{instance="b", code="Unavailable"}', values: 0x15 10+10x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: GaojianCallsFailing, exp_alerts: []}
      - eval_time: 30m
        alertname: GaojianCallsFailing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "10% of calls fail."}
  - name: a loss pages at once, and for an hour
    interval: 1m
    input_series:
      - {series: 'gaojian_shard_losses_total{shard="3"}', values: 0x5 1x90}
    alert_rule_test:
      - eval_time: 6m
        alertname: GaojianHistoryLost
        exp_alerts:
          - exp_labels: {severity: page, shard: "3"}
            exp_annotations: {summary: "Shard 3 lost acknowledged writes in a failover, and has begun a new era."}
      - {eval_time: 70m, alertname: GaojianHistoryLost, exp_alerts: []}
