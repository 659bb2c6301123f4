groups:
  - name: gaojian
    rules:
      - alert: GaojianInstanceDown
        expr: up{job="gaojian"} == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: GaojianShardDown
        expr: max by (shard) (gaojian_shard_down) == 1
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "Shard {{ $labels.shard }} does not answer, so its archives cannot be read by their owners or changed."
      - alert: GaojianCommitsFailing
        expr: sum by (shard) (rate(gaojian_shard_commit_failures_total[2m])) > 0
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "Commits fail on shard {{ $labels.shard }}. Look for a full disk or a read-only database."
      # Transfers are left out. A player's many requests would hide other calls' failures, and a media store that is down would pass for them.
      - alert: GaojianCallsFailing
        expr: >-
          sum(rate(gaojian_api_calls_total{method!~"Upload|GetFile", code=~"Internal|Unavailable"}[5m]))
          / sum(rate(gaojian_api_calls_total{method!~"Upload|GetFile"}[5m])) > 0.02
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls fail."
      - alert: GaojianPlaybackFailing
        expr: >-
          sum(rate(gaojian_api_calls_total{method="GetFile", code=~"Internal|Unavailable"}[5m]))
          / sum(rate(gaojian_api_calls_total{method="GetFile"}[5m])) > 0.02
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "{{ $value | humanizePercentage }} of requests for files fail."
      - alert: GaojianShedding
        expr: sum by (instance, lane) (rate(gaojian_api_shed_total[2m])) > 1
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.instance }} refuses {{ $labels.lane }} calls. Add instances, or find what has slowed down."
      - alert: GaojianCommitsSlow
        expr: histogram_quantile(0.99, sum by (shard, le) (rate(gaojian_shard_commit_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "Commits on shard {{ $labels.shard }} take over a second."
      - alert: GaojianHistoryLost
        expr: increase(gaojian_shard_losses_total[1h]) > 0
        labels: {severity: page}
        annotations:
          summary: "Shard {{ $labels.shard }} lost acknowledged writes in a failover, and has begun a new era."
      - alert: GaojianViewersStale
        expr: gaojian_public_age_seconds > 30
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} shows viewers a state {{ $value | humanizeDuration }} old, so takedowns are late."
      - alert: GaojianFollowerBehind
        expr: max by (follower) (gaojian_follower_lag_seconds) > 60
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.follower }} is {{ $value | humanizeDuration }} behind the logs."
      - alert: GaojianFollowerFailing
        expr: min by (follower) (gaojian_follower_healthy) == 0
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.follower }} is failing or still filling; `gaojian status` says which."
      - alert: GaojianWorkStopped
        expr: max by (what) (gaojian_stopped) == 1
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "Work has stopped: {{ $labels.what }}. `gaojian status` says why."
      - alert: GaojianCountsNotMerged
        expr: time() - max by (shard) (gaojian_journal_merged_timestamp_seconds) > 300
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "Interactions pile up in the journal of shard {{ $labels.shard }}."
      - alert: GaojianNoScheduler
        expr: absent(gaojian_journal_merged_timestamp_seconds) unless on () gaojian_switch_on{switch=~"counts-off|read-only"} == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: "No instance has the role scheduler, so counts, schedules and jobs stand still."
      - alert: GaojianVerifyFindings
        expr: gaojian_verify_unrepaired > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: "A background pass left findings; run `gaojian verify`."
      - alert: GaojianSwitchLeftOn
        expr: max by (switch) (gaojian_switch_on) == 1
        for: 2h
        labels: {severity: ticket}
        annotations:
          summary: "{{ $labels.switch }} has been on for two hours."
      # Each instance that has these gauges reports the whole store, so the rules take the max and never the sum.
      - alert: GaojianProductionBacklog
        expr: max by (step) (gaojian_production_oldest_wait_seconds{step!="review"}) > 30 * 60
        for: 15m
        labels: {severity: ticket}
        annotations:
          summary: "A task of {{ $labels.step }} has waited {{ $value | humanizeDuration }} for a worker; see `gaojian production backlog`."
      - alert: GaojianReviewBacklog
        expr: max(gaojian_production_oldest_wait_seconds{step="review"}) > 24 * 3600
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: "A revision has waited {{ $value | humanizeDuration }} for a verdict; see `gaojian production reviews`."
      - alert: GaojianFirstOpenSlow
        expr: max(gaojian_production_first_open_seconds{percentile="90"} and on (instance) gaojian_production_recent_opens >= 20) > 4 * 3600
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: "A tenth of the last hour's new archives took {{ $value | humanizeDuration }} or more to open; see `gaojian production slowest`."
