name: Synapse
description: Carry out a coding task in a sandbox, and succeed only if its checks pass.

inputs:
  prompt:
    description: The task.
    required: true
  checks:
    description: Commands that must pass, one a line.
    default: ""
  args:
    description: More flags of `synapse exec`, one a line, as in --max-cost=2.
    default: ""
  permission-mode:
    description: auto, ask or full-access.
    default: auto
  fail-on-error:
    description: Whether this step fails unless the status is `completed`.
    default: "true"

outputs:
  status:
    description: completed, unverified, blocked, limit, and so on.
    value: ${{ steps.run.outputs.status }}
  exit-code:
    description: That of `synapse exec`.
    value: ${{ steps.run.outputs.exit-code }}
  answer:
    description: The first 20,000 characters of the model's answer, or with a schema its whole JSON.
    value: ${{ steps.run.outputs.answer }}
  patch:
    description: The path of a patch with the changes, which may be empty.
    value: ${{ steps.run.outputs.patch }}
  result:
    description: The path of the whole result object.
    value: ${{ steps.run.outputs.result }}

runs:
  using: composite
  steps:
    - shell: bash
      run: sh "$GITHUB_ACTION_PATH/action/install.sh"
    - id: run
      shell: bash
      env:
        INPUT_PROMPT: ${{ inputs.prompt }}
        INPUT_CHECKS: ${{ inputs.checks }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_MODE: ${{ inputs.permission-mode }}
        INPUT_FAIL: ${{ inputs.fail-on-error }}
      run: |
        exec "$RUNNER_TEMP/synapse/venv/bin/python" -I "$GITHUB_ACTION_PATH/action/run.py"
