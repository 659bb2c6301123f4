# A flow that makes every upload playable in a browser. Each step needs a worker, with ffmpeg on its PATH:
#
#   gaojian serve --flows deploy/ffmpeg.yaml
#   gaojian worker --step probe -- sh deploy/ffmpeg.sh probe {input} {output}
#   gaojian worker --step cover -- sh deploy/ffmpeg.sh cover {input} {output}
#   gaojian worker --step transcode -- sh deploy/ffmpeg.sh transcode {input} {output}
flows:
  - name: ffmpeg
    steps:
      - name: probe
        per: part
        timeout: 30m

      - name: cover
        per: part
        after: [probe]
        timeout: 30m
        on_failure: skip

      - name: transcode
        per: part
        after: [probe]
        timeout: 6h
        backoff: 30s

      # The reviewer sees what viewers will get.
      - name: review
        after: [cover, transcode]
