# Labels a new issue. Whatever the issue says, the answer can only be one of the schema's labels.
name: Triage

on:
  issues:
    types: [opened]

permissions:
  contents: read

jobs:
  triage:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      answer: ${{ steps.synapse.outputs.answer }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Gather the issue
        env:
          TITLE: ${{ github.event.issue.title }}
          BODY: ${{ github.event.issue.body }}
        run: |
          printf '%s\n\n%s\n' "$TITLE" "$BODY" > "$RUNNER_TEMP/issue.txt"
          echo '{"type": "object", "required": ["label"], "additionalProperties": false,
            "properties": {"label": {"enum": ["bug", "enhancement", "question"]}}}' > "$RUNNER_TEMP/schema.json"
      - id: synapse
        uses: your-org/synapse@main
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        with:
          prompt: Choose the label for the attached issue.
          args: |
            --read-only
            --file=${{ runner.temp }}/issue.txt
            --output-schema=${{ runner.temp }}/schema.json
            --max-turns=15

  label:
    needs: triage
    runs-on: ubuntu-24.04
    permissions:
      issues: write
    steps:
      - env:
          GH_TOKEN: ${{ github.token }}
          ANSWER: ${{ needs.triage.outputs.answer }}
          NUMBER: ${{ github.event.issue.number }}
        run: gh issue edit "$NUMBER" --repo "$GITHUB_REPOSITORY" --add-label "$(jq -r .label <<< "$ANSWER")"
