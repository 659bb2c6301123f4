version: "2"

run:
  allow-serial-runners: true

linters:
  default: standard
  enable:
    - bodyclose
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
