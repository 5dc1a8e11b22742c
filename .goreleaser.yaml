version: 2
project_name: toolfab

before:
  hooks:
    - go run ./packaging/manual build

builds:
  - main: ./cmd/toolfab
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X github.com/toolfab/toolfab/internal/base/version.release=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - LICENSE
      - README.md
      - docs/*
      - {src: build/man/*, dst: man}
      - {src: build/completions/*, dst: completions}
      - {src: packaging/toolfab.service, strip_parent: true}

checksum:
  name_template: checksums.txt
