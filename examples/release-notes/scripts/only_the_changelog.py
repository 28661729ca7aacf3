"""A hook: the release-notes agent writes one file. Other agents are not its concern."""

import json
import os
import sys

call = json.load(sys.stdin)
is_elsewhere = os.path.abspath(call["arguments"]["path"]) != os.path.abspath("CHANGELOG.md")
if call["profile"] == "release-notes" and is_elsewhere:
    json.dump({"decision": "deny", "reason": "release notes go into CHANGELOG.md"}, sys.stdout)
