# An example for `gaojian serve --flows`. docs/production.md explains each key.
# A revision takes the first flow that matches its channel and its category.
flows:
  - name: partner
    channels: [partner]
    priority: 10
    steps: &steps
      - name: transcode
        per: part
        timeout: 2h
        retries: 3
        backoff: 30s

      - name: copyright
        per: part
        timeout: 10m
        retries: 5
        backoff: 10s

      - name: review

      - name: distribute
        after: [transcode, copyright, review]
        inputs: [cover_url]
        timeout: 15m
        retries: 5
        backoff: 10s

  - name: standard
    steps: *steps
