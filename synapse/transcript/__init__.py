"""Showing and exporting a session, as text, Markdown, HTML or JSON."""

import json

from synapse.config.process_env import ProcessEnv
from synapse.transcript import markdown, outline, page, transcript


def export(env: ProcessEnv, reference: str, form: str) -> str:
    """Return the session that `reference` names as `json`, `html`, or otherwise Markdown."""
    session = transcript.read(env, reference)
    if form == "json":
        return json.dumps({**outline.document(session), "records": session.records}) + "\n"
    transcript.add_diffs(env, session)
    if form == "html":
        return page.render(session)
    return markdown.render(session)
