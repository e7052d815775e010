version: "2"
run:
  timeout: 20m
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, depguard, errorlint, misspell, nolintlint, revive, unconvert]
  exclusions:
    presets: [std-error-handling]
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        pure:
          files: ["**/internal/{finding,model,spec,check,plan,placement,scale}/*.go", "!$test"]
          deny:
            - {pkg: k8s.io/client-go, desc: pure packages import no client}
            - {pkg: net/http, desc: pure packages do no I/O}
            - {pkg: github.com/tidepool/tidepool/internal/kube, desc: pure packages import no client}
            - {pkg: github.com/tidepool/tidepool/internal/provider, desc: imports run from providers to pure packages}
        cli-on-top:
          files: ["**/internal/**", "!**/internal/cli/**", "!$test"]
          deny:
            - {pkg: github.com/tidepool/tidepool/internal/cli, desc: only main imports the commands}
        providers-below-cli:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/provider/*/**", "!**/internal/testcluster/**", "!$test"]
          deny:
            - {pkg: github.com/tidepool/tidepool/internal/provider/, desc: only the commands choose a provider}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/tidepool/tidepool]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
