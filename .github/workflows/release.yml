name: Release
on:
  push:
    tags: ["v*"]

permissions: {contents: read}

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        include:
          # scripts/release links against glibc 2.17, whichever the runner has.
          - {runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu}
          - {runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu}
          - {runner: ubuntu-24.04, target: armv7-unknown-linux-gnueabihf}
          - {runner: macos-latest, target: aarch64-apple-darwin}
          - {runner: macos-latest, target: x86_64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup update stable && rustup target add ${{ matrix.target }}
      - run: scripts/release ${{ matrix.target }}
      - name: The tag is the version
        run: test -f "dist/muster-${GITHUB_REF_NAME#v}-${{ matrix.target }}.tar.gz"
      - uses: actions/upload-artifact@v6
        with: {name: "${{ matrix.target }}", path: dist/}

  publish:
    needs: build
    # It is a draft, so one system that fails need not hold up the others.
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    permissions: {contents: write}
    steps:
      - uses: actions/download-artifact@v7
        with: {merge-multiple: true, path: dist}
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
        env:
          GH_TOKEN: ${{ github.token }}
