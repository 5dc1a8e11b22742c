# Two services that work offline, with nothing but Go installed.
services:
  # Commands as tools. Arguments are checked first, and no shell is involved.
  go:
    tasks:
      doc:
        description: Show the documentation of a Go package or symbol, such as strings.Cut.
        args:
          symbol: {type: string, pattern: '^\w[\w/]*(\.\w+){0,2}$'}
        run: [go, doc, "{symbol}"]
        read_only: true
      platform:
        description: Show the Go version and the platform that it builds for.
        run: [go, env, -json, GOVERSION, GOOS, GOARCH]
        read_only: true

  # Any MCP server. This one is the Go app in ./net, built as it starts.
  net:
    command: go
    args: [run, ./net, serve, --stdio]
    env: # a server gets only a small base environment, and these
      GOCACHE: ${GOCACHE:-}
      GOFLAGS: ${GOFLAGS:-}
      GOMODCACHE: ${GOMODCACHE:-}
      GOPATH: ${GOPATH:-}

gateway:
  # Editors cut or drop longer tool names.
  naming: short
  max_name: 46
  tools:
    guardrails:
      - {service: go, task: doc, field: symbol, type: regex, match: '^unsafe\b', message: Agents may not read about package unsafe.}
