"""A tool: its arguments come on stdin, and what it prints goes to the model."""

import json
import subprocess
import sys

last_tag = subprocess.run(
    ["git", "describe", "--tags", "--abbrev=0"], capture_output=True, text=True
)
since = json.load(sys.stdin).get("since") or last_tag.stdout.strip()
span = f"{since}..HEAD" if since else "HEAD"
log = subprocess.check_output(["git", "log", "--format=%h %s", "--end-of-options", span], text=True)
json.dump({"since": since or None, "commits": log.splitlines()}, sys.stdout, ensure_ascii=False)
