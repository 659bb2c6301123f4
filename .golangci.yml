version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - errorlint
    - exhaustive
    - gocritic
    - gosec
    - misspell
    - modernize
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - usetesting
  settings:
    # Imports run down this list of top-level folders, so each rule denies one folder to all
    # that stand below it. The generated api/v1 and events/topicv1 are open to everybody.
    depguard:
      rules:
        server:
          files: ["${config-path}/{web,api,migrations,ingest,query,events,projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/server}]
        web:
          files: ["${config-path}/{api,migrations,ingest,query,events,projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/web}]
        api:
          files: ["${config-path}/{migrations,ingest,query,events,projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/api}]
          allow: [github.com/gaojian/gaojian/api/v1]
          list-mode: lax
        migrations:
          files: ["${config-path}/{ingest,query,events,projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/migrations}]
        ingest:
          files: ["${config-path}/{query,events,projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/ingest}]
        query:
          files: ["${config-path}/{events,projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/query}]
        events:
          files: ["${config-path}/{projections,command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/events}]
          allow: [github.com/gaojian/gaojian/events/topicv1]
          list-mode: lax
        projections:
          files: ["${config-path}/{command,media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/projections}]
        command:
          files: ["${config-path}/{media,dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/command}]
        media:
          files: ["${config-path}/{dbproxy,idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/media}]
        dbproxy:
          files: ["${config-path}/{idgen,internal}/**"]
          deny: [{pkg: github.com/gaojian/gaojian/dbproxy}]
        idgen:
          files: ["${config-path}/internal/**"]
          deny: [{pkg: github.com/gaojian/gaojian/idgen}]
    errcheck:
      exclude-functions:
        # Deferred, it runs after the commit or the error that matters.
        - (*database/sql.Tx).Rollback
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G104 # errcheck reports unchecked errors.
        - G115 # Ids and positions cross between int64 and uint64 at every boundary.
        - G304 # Opening the file that the operator names is the job.
        - G404 # Secrets come from crypto/rand; math/rand spreads load and makes samples.
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - path: _test\.go$
        linters: [gosec, noctx, unparam]
      # Tests and their support, whose packages have names that end in "test", may import anything.
      - path: _test\.go$|test/
        linters: [depguard]
      # Benchmarks run on seeded randomness and on input of their own making.
      - path: ^bench/
        linters: [gosec]
      # An interface documents its methods once, for every implementation.
      - linters: [revive]
        text: "exported method .* should have comment"

formatters:
  enable:
    - gofumpt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/gaojian/gaojian

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
