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
  - name: transfers neither raise the share of failed calls nor hide it
    interval: 1m
    input_series:
      - {series: 'gaojian_api_calls_total{method="SubmitArchive", code="OK"}', values: 0+90x30}
      - {series: 'gaojian_api_calls_total{method="SubmitArchive", code="Internal"}', values: 0x15 10+10x15}
      - {series: 'gaojian_api_calls_total{method="Upload", code="Unavailable"}', values: 0+500x30}
      - {series: 'gaojian_api_calls_total{method="GetFile", code="Unavailable"}', values: 0+500x15 7500x14}
      - {series: 'gaojian_api_calls_total{method="GetFile", code="OK"}', values: 0+1500x30}
      - {series: 'gaojian_api_calls_total{method="GetFile", code="Canceled"}', values: 0+3000x30}
    alert_rule_test:
      - {eval_time: 15m, alertname: GaojianCallsFailing, exp_alerts: []}
      - eval_time: 15m
        alertname: GaojianPlaybackFailing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "10% of requests for files fail."}
      - eval_time: 30m
        alertname: GaojianCallsFailing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "10% of calls fail."}
      - {eval_time: 30m, alertname: GaojianPlaybackFailing, exp_alerts: []}
  - name: each alarm of the media pages once, however many instances have it
    interval: 1m
    input_series:
      - {series: 'gaojian_stopped{instance="a", what="media"}', values: 1x5}
      - {series: 'gaojian_stopped{instance="b", what="media"}', values: 1x5}
      - {series: 'gaojian_stopped{instance="a", what="media sweeper"}', values: 0x5}
      - {series: 'gaojian_stopped{instance="b", what="media sweeper"}', values: 1x5}
    alert_rule_test:
      - eval_time: 5m
        alertname: GaojianWorkStopped
        exp_alerts:
          - exp_labels: {severity: page, what: media}
            exp_annotations: {summary: "Work has stopped: media. `gaojian status` says why."}
          - exp_labels: {severity: page, what: media sweeper}
            exp_annotations: {summary: "Work has stopped: media sweeper. `gaojian status` says why."}
  - name: a backlog goes by age, not by size or by the number of instances, and reviewers get longer
    interval: 1m
    input_series:
      - {series: 'gaojian_production_oldest_wait_seconds{instance="a", step="transcode"}', values: 0+60x60}
      - {series: 'gaojian_production_oldest_wait_seconds{instance="b", step="transcode"}', values: 0+60x60}
      # An old task that comes back from the trash, and is soon taken.
      - {series: 'gaojian_production_oldest_wait_seconds{instance="a", step="probe"}', values: 0x35 900000x5 0x20}
      # An import has just brought many rows that are in review.
      - {series: 'gaojian_production_tasks_waiting{instance="a", step="review"}', values: 40000x1560}
      - {series: 'gaojian_production_oldest_wait_seconds{instance="a", step="review"}', values: 0+60x1560}
      - {series: 'gaojian_production_oldest_wait_seconds{instance="b", step="review"}', values: 0+60x1560}
    alert_rule_test:
      - {eval_time: 40m, alertname: GaojianProductionBacklog, exp_alerts: []}
      - eval_time: 60m
        alertname: GaojianProductionBacklog
        exp_alerts:
          - exp_labels: {severity: ticket, step: transcode}
            exp_annotations: {summary: "A task of transcode has waited 1h 0m 0s for a worker; see `gaojian production backlog`."}
      - {eval_time: 24h, alertname: GaojianReviewBacklog, exp_alerts: []}
      - eval_time: 26h
        alertname: GaojianReviewBacklog
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "A revision has waited 1d 2h 0m 0s for a verdict; see `gaojian production reviews`."}
  - name: a slow first open needs enough openings, which instances do not add up to
    interval: 1m
    input_series:
      - {series: 'gaojian_production_first_open_seconds{instance="a", percentile="90"}', values: 18000x59 10800x59 18000x60}
      - {series: 'gaojian_production_first_open_seconds{instance="b", percentile="90"}', values: 18000x59 10800x59 18000x60}
      - {series: 'gaojian_production_first_open_seconds{instance="a", percentile="99"}', values: 90000x180}
      - {series: 'gaojian_production_recent_opens{instance="a"}', values: 15x59 500x120}
      - {series: 'gaojian_production_recent_opens{instance="b"}', values: 15x59 500x120}
    alert_rule_test:
      - {eval_time: 59m, alertname: GaojianFirstOpenSlow, exp_alerts: []}
      - {eval_time: 119m, alertname: GaojianFirstOpenSlow, exp_alerts: []}
      - eval_time: 180m
        alertname: GaojianFirstOpenSlow
        exp_alerts:
          - exp_labels: {severity: ticket}
            exp_annotations: {summary: "A tenth of the last hour's new archives took 5h 0m 0s or more to open; see `gaojian production slowest`."}
