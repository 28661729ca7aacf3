# Runs tasks.jsonl on four machines, verifies each task in a clean copy, and merges the results.
name: Batch

on: workflow_dispatch

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: your-org/synapse/action/setup@main
      - env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          SHARD: ${{ matrix.shard }}
        run: |
          synapse batch tasks.jsonl --shard "$SHARD/4" --jobs 8 --permission-mode auto \
            --strict --check "sh test.sh" --out "$RUNNER_TEMP/out/shard-$SHARD.jsonl"
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: ${{ runner.temp }}/out

  merge:
    needs: shard
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
          path: out
      - run: cat out/shard-*.jsonl > out/results.jsonl
      - uses: actions/upload-artifact@v4
        with:
          name: results
          path: out
