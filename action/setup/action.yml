name: Set up Synapse
description: Put `synapse` on PATH, with a working sandbox, for steps that call it themselves.

runs:
  using: composite
  steps:
    - shell: bash
      run: sh "$GITHUB_ACTION_PATH/../install.sh"
