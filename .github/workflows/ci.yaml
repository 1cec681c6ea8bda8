name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # Debian has Chromium as a plain package, and the lab needs to make namespaces.
    container:
      image: debian:bookworm
      options: --privileged
    steps:
      - name: Install git and Python
        run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git python3
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory "$PWD" && .ci/run
