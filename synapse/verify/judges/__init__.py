"""Judges: the tests, configuration and scripts that decide whether a check passes."""

from synapse.verify.judges.changes import ChangedJudge, changed_judges

__all__ = ["ChangedJudge", "changed_judges"]
