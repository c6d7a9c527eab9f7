name: matrix

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      # Ubuntu denies user namespaces to programs that it does not know, such as the remote worker's sandbox.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  matrix:
    name: ${{ matrix.arguments }}
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        arguments:
          - //... --ort=1.20.1
          - //... --ort=1.26.0
          - //... --torch=2.9.1
          - //... --torch=2.16.0
          - //ops/... --config=webgpu
          - //ops/... --config=openvino
          - //ops/nn/... --config=reference
    env:
      ARGUMENTS: ${{ matrix.arguments }}
      ATENFORGE_REMOTE_CACHE: ${{ secrets.ATENFORGE_REMOTE_CACHE }}
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: |
          read -ra arguments <<<"$ARGUMENTS"
          tools/bazel test "${arguments[@]}" --config=remote --keep_going
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v7
        with:
          name: results-${{ strategy.job-index }}
          path: bazel-testlogs/**/results.jsonl
