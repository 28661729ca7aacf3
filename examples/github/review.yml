# Reviews a pull request. The job fails if the reviewer finds a defect, and its summary lists them.
name: Review

on: pull_request

permissions:
  contents: read

jobs:
  review:
    # A fork's pull request is given no secrets.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
          persist-credentials: false
      - name: Gather the change
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: git diff "$BASE...HEAD" > "$RUNNER_TEMP/change.diff"
      - uses: your-org/synapse@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          prompt: "Review the attached pull request. Its title: ${{ github.event.pull_request.title }}"
          args: |
            --agent=reviewer
            --file=${{ runner.temp }}/change.diff
            --max-tokens=2000000
