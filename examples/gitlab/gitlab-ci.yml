# Set ANTHROPIC_API_KEY as a masked variable. For the sandbox, the runner's [runners.docker] needs
#   security_opt = ["seccomp:unconfined", "apparmor:unconfined"]
# If your commands need /proc/self, as Java, Go and Rust do, also set cap_add = ["SYS_ADMIN"] and user = "root".
.synapse:
  image: registry.example.com/your-org/synapse:latest  # From Synapse's Dockerfile, with your toolchain.
  variables:
    GIT_DEPTH: "0"
  before_script:
    # The runner clones as root, and git distrusts another user's repository.
    - git config --global --add safe.directory "$CI_PROJECT_DIR"

repair:
  extends: .synapse
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
  script:
    - |
      synapse fix --check "pytest -q" --no-stdin \
        --protect .gitlab-ci.yml --require-changes --dry-run --patch repair.patch
  artifacts:
    paths: [repair.patch]

# PUSH_URL holds a token that can write. Limit that variable to the environment `propose`.
propose:
  extends: .synapse
  needs: [repair]
  environment: propose
  rules:
    - if: $CI_PIPELINE_SOURCE == "web"
  script:
    - git apply --index repair.patch
    - git -c user.name=Synapse -c user.email=synapse@localhost commit --message "Repair the build"
    - git push --push-option merge_request.create "$PUSH_URL" "HEAD:refs/heads/synapse/repair-$CI_PIPELINE_ID"

review:
  extends: .synapse
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  script:
    - |
      git diff "$CI_MERGE_REQUEST_DIFF_BASE_SHA...HEAD" |
        synapse exec "Review the attached merge request. Its title: $CI_MERGE_REQUEST_TITLE" - \
          --agent reviewer --read-only --json --output review.json
  artifacts:
    when: always
    paths: [review.json]

# Start it by a trigger, with the issue in ISSUE_TEXT.
triage:
  extends: .synapse
  rules:
    - if: $ISSUE_TEXT
  script:
    - |
      schema=$(mktemp)
      echo '{"type": "object", "required": ["label"], "additionalProperties": false,
        "properties": {"label": {"enum": ["bug", "enhancement", "question"]}}}' > "$schema"
      printf '%s\n' "$ISSUE_TEXT" |
        synapse exec "Choose the label for the attached issue." - --read-only \
          --output-schema "$schema" --output triage.json
  artifacts:
    paths: [triage.json]
