version: "2"

run:
  build-tags: [kafka, prometheus]

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocognit
    - gocritic
    - intrange
    - makezero
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        # A failed print to the terminal has nowhere to be reported.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    # Who may import what. The longest matching prefix decides, "$" ends a path,
    # and a file must satisfy every rule that covers it. Tests are exempt.
    depguard:
      rules:
        pure:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/route/**"
            - "${config-path}/internal/outcome/**"
            - "${config-path}/internal/producer/health/**"
            - "${config-path}/internal/consumer/dispatch/**"
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: this package only decides, and imports nothing of ours
        producer:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/producer/**"
          allow:
            - github.com/evenkeel/evenkeel/internal/producer
            - github.com/evenkeel/evenkeel/internal/cluster
            - github.com/evenkeel/evenkeel/internal/outcome
            - github.com/evenkeel/evenkeel/internal/sleep
            - github.com/evenkeel/evenkeel/internal/storage
            - github.com/evenkeel/evenkeel/route
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: an engine imports neither the root nor another engine
        consumer:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/consumer/**"
          allow:
            - github.com/evenkeel/evenkeel/internal/consumer
            - github.com/evenkeel/evenkeel/internal/cluster
            - github.com/evenkeel/evenkeel/internal/outcome
            - github.com/evenkeel/evenkeel/internal/sleep
            - github.com/evenkeel/evenkeel/route
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: an engine imports neither the root nor another engine
        releases:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/releases/**"
          allow:
            - github.com/evenkeel/evenkeel/internal/releases
            - github.com/evenkeel/evenkeel/internal/cluster
            - github.com/evenkeel/evenkeel/internal/outcome
            - github.com/evenkeel/evenkeel/internal/sleep
            - github.com/evenkeel/evenkeel/route
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: an engine imports neither the root nor another engine
        spool:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/producer/spool/**"
          allow:
            - github.com/evenkeel/evenkeel/internal/producer/spool
            - github.com/evenkeel/evenkeel/internal/producer/batch
            - github.com/evenkeel/evenkeel/internal/outcome
            - github.com/evenkeel/evenkeel/internal/storage
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: a stored format must not rest on the code that sends
        root:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/*.go"
          allow:
            - github.com/evenkeel/evenkeel/internal/producer
            - github.com/evenkeel/evenkeel/internal/consumer
            - github.com/evenkeel/evenkeel/internal/releases
            - github.com/evenkeel/evenkeel/internal/cluster
            - github.com/evenkeel/evenkeel/internal/outcome
            - github.com/evenkeel/evenkeel/internal/sleep
            - github.com/evenkeel/evenkeel/route
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: the root is a facade over the engines
        on-the-public-api:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/sidecar/**"
            - "${config-path}/internal/push/**"
            - "${config-path}/internal/httprules/**"
            - "${config-path}/internal/recordjson/**"
          allow:
            - github.com/evenkeel/evenkeel$
            - github.com/evenkeel/evenkeel/metrics
            - github.com/evenkeel/evenkeel/route
            - github.com/evenkeel/evenkeel/internal/cluster
            - github.com/evenkeel/evenkeel/internal/input
            - github.com/evenkeel/evenkeel/internal/recordjson
            - github.com/evenkeel/evenkeel/internal/sidecar/
            - github.com/evenkeel/evenkeel/internal/sleep
          deny:
            - pkg: github.com/evenkeel/evenkeel
              desc: this package uses the public API alone, which proves that it is enough
        # A command imports no other command.
        commands:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/cli/*/**"
          allow:
            - github.com/evenkeel/evenkeel/internal/cli/term
            - github.com/evenkeel/evenkeel/internal/cli/flags
            - github.com/evenkeel/evenkeel/internal/cli/delivery
            - github.com/evenkeel/evenkeel/internal/cli/intake
          deny:
            - pkg: github.com/evenkeel/evenkeel/internal/cli$
            - pkg: github.com/evenkeel/evenkeel/internal/cli/
        # A command reaches the engines through the root.
        commands-and-engines:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/cli/**"
          allow:
            - github.com/evenkeel/evenkeel/internal/producer/spool
            - github.com/evenkeel/evenkeel/internal/producer/batch
          deny:
            - pkg: github.com/evenkeel/evenkeel/internal/producer
            - pkg: github.com/evenkeel/evenkeel/internal/consumer
            - pkg: github.com/evenkeel/evenkeel/internal/releases
        commands-and-the-spool:
          list-mode: lax
          files:
            - "!$test"
            - "${config-path}/internal/cli/**"
            - "!${config-path}/internal/cli/spool/**"
            - "!${config-path}/internal/cli/delivery/**"
          deny:
            - pkg: github.com/evenkeel/evenkeel/internal/producer/
              desc: only the spool command and delivery read the spool
        # A command imports its own job, and no other command's.
        job-audit:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/{doctor,plan,topic}/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/audit]
        job-demo:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/demo/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/demo]
        job-follow:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/delivery/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/follow]
        job-httprules:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/http/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/httprules]
        job-plan:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/{plan,topic}/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/plan]
        job-push:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/consume/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/push]
        job-replay:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/{group,produce,redrive}/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/replay]
        job-sidecar:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/{sidecar,demo}/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/sidecar]
        # Producing commands check a topic's hash, and keys looks for the keys that it releases.
        job-skew:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/{skew,delivery,keys}/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/skew]
        # doctor judges groups by the figures of top.
        job-top:
          files: ["!$test", "${config-path}/internal/cli/**", "!${config-path}/internal/cli/{top,doctor}/**"]
          deny: [pkg: github.com/evenkeel/evenkeel/internal/top]
        test-tools:
          list-mode: lax
          files:
            - "!$test"
            - "$all"
            - "!${config-path}/internal/testing/**"
            - "!${config-path}/bench/**"
          deny:
            - pkg: github.com/evenkeel/evenkeel/internal/testing
              desc: the binary does not link what only tests use
    gocognit:
      min-complexity: 30
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,*testing.B,testing.TB,*rapid.T"
        - name: dot-imports
        - name: error-naming
        - name: error-return
        - name: errorf
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-declaration
  exclusions:
    rules:
      # Only the public API needs a comment on every exported name.
      - path: (^|/)(internal|bench)/
        linters: [revive]
        text: "should have comment"
      - path: _test\.go$
        linters: [errcheck]
        text: "(Close|os\\.RemoveAll|os\\.Setenv)` is not checked"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
