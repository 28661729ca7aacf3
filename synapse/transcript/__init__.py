"""A session as people and scripts read it."""

import json

from synapse.config.process_env import ProcessEnv
from synapse.transcript import markdown, outline, page, transcript


def export(env: ProcessEnv, reference: str, form: str) -> str:
    told = transcript.read(env, reference)
    if form == "json":
        return json.dumps({**outline.document(told), "records": told.records}) + "\n"
    transcript.add_diffs(env, told)
    return page.render(told) if form == "html" else markdown.render(told)
