name: Test
on:
  push:
    branches: [main]
  pull_request:

permissions: {contents: read}

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        # The compatibility tests build the first release from the history.
        with: {fetch-depth: 0, persist-credentials: false}
      - run: rustup update stable
      - name: Run the linters and the tests
        # The lab needs root, and root needs the runner's Rust. git refuses a checkout of another user.
        run: |
          sudo chown -R root: .
          sudo env "PATH=$PATH" "RUSTUP_HOME=$HOME/.rustup" MUSTER_CACHE=/mnt/muster .ci/run
