"""Counter-evidence that stands until the main agent answers it. It is all derived from the log."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from synapse.core import tags
from synapse.core.errors import ToolError, Unverified
from synapse.core.frozen import Frozen
from synapse.core.messages import Reply
from synapse.core.result import Disposition, Finding
from synapse.core.text import count, one_line, shortened
from synapse.session.log import SessionLog
from synapse.session.records import DispositionRecord, FindingRecord, RunRecord
from synapse.session.state import SessionState
from synapse.workspace.files import open_file

MAX_UNSETTLED = 50

_MAX_CITED = 20
_LISTING = 24_000
"""Characters for all findings together. Past it, the middle of each is left out."""
_WORD = re.compile(r"""[^\s`'"()<>,;:#]+""")
_PHRASE = re.compile(r"""[^\n`'"()<>,;:#]+""")


def findings_in(state: SessionState, root: Path) -> tuple[Finding, ...]:
    answers = {record.id: record for record in _answers(state)}
    return tuple(
        Finding(
            each.id,
            each.agent,
            each.text,
            each.evidence,
            tuple(each.files),
            any(_hash(root / name) != digest for name, digest in each.files.items()),
            answers[each.id].disposition if each.id in answers else "open",
            answers[each.id].reason if each.id in answers else None,
        )
        for each in state.active(FindingRecord)
    )


def _answers(state: SessionState) -> list[DispositionRecord]:
    """A repair that was rolled back, or that only an earlier dry run made, satisfies nothing."""
    kept, standing = set(state.active_positions("files")), list[tuple[DispositionRecord, bool]]()
    is_dry = False
    for at in state.active_positions():
        if isinstance(record := state.records[at], RunRecord):
            is_dry = record.safeguards.dry_run
            standing = [
                (r, in_a_copy) for r, in_a_copy in standing if not (in_a_copy and record.request)
            ]
        elif isinstance(record, DispositionRecord) and (
            at in kept or record.disposition != "satisfied"
        ):
            standing.append((record, is_dry and record.disposition == "satisfied"))
    return [record for record, _ in standing]


def listing(findings: Sequence[Finding]) -> str:
    entries = []
    for finding in findings:
        state = ", ".join([finding.agent, finding.disposition])
        state += "; stale: a file that it cites has changed since" if finding.stale else ""
        lines = [finding.text, finding.evidence and f"Evidence: {finding.evidence}"]
        lines.append(f"Answered: {finding.reason}" if finding.reason else "")
        text = shortened("\n  ".join(filter(None, lines)), _LISTING // len(findings))
        entries.append(f"{finding.id} ({state}): {text}")
    return tags.tagged("findings", "\n".join(entries)) if entries else ""


class Findings(Frozen):
    log: SessionLog
    root: Path

    def all(self) -> tuple[Finding, ...]:
        return findings_in(self.log.state, self.root)

    def unsettled(self) -> list[Finding]:
        return [finding for finding in self.all() if not finding.is_settled]

    def report(
        self, agent: str, text: str, evidence: str, locate: Callable[[str], Path | None]
    ) -> str:
        """Gives its id. `locate` gives the file that some words name, if the agent may read it."""
        unsettled = self.unsettled()
        for known in unsettled:
            if (known.text, known.evidence) == (text, evidence):
                return known.id
        if len(unsettled) >= MAX_UNSETTLED:
            raise ToolError(f"{MAX_UNSETTLED} findings are open. Put this one in your answer.")
        said = f"{evidence}\n{text}"
        names = (
            name.strip().rstrip(".") for form in (_WORD, _PHRASE) for name in form.findall(said)
        )
        cited = list(dict.fromkeys(filter(None, map(locate, dict.fromkeys(names)))))[:_MAX_CITED]
        files = {os.path.relpath(path, self.root): _hash(path) for path in cited}
        name = f"F{1 + sum(isinstance(record, FindingRecord) for record in self.log.state.records)}"
        self.log.write(FindingRecord(name, agent, text, evidence, files), sync=True)
        return name

    def resolve(self, name: str, disposition: Disposition, reason: str) -> None:
        known = [record.id for record in self.log.state.active(FindingRecord)]
        if name not in known:
            raise ToolError(
                f"There is no finding {name!r}. There are: {', '.join(known) or 'none'}."
            )
        self.log.write(DispositionRecord(name, disposition, reason))


class FindingsInbox:
    """The inbox that shows what is unsettled: at an agent's start, and with each hand-off."""

    def __init__(self, findings: Findings, hand_offs: Callable[[], int], can_resolve: bool) -> None:
        self._findings = findings
        self._hand_offs = hand_offs
        self._can_resolve = can_resolve
        self._shown_at: int | None = None

    def __call__(self) -> list[str]:
        shown_at, self._shown_at = self._shown_at, self._hand_offs()
        return [text] if shown_at != self._shown_at and (text := self.pinned_text()) else []

    def pinned_text(self) -> str:
        text = listing(self._findings.unsettled())
        duty = "The run fails while any of these stands. Answer each with resolve_finding."
        return text and f"{text}\n{duty if self._can_resolve else 'These are already on record.'}"


class FindingsResolved:
    """The finish condition. An honest `unknown` is not pressed, lest it be turned into a lie."""

    def __init__(self, findings: Findings, rounds: int) -> None:
        self._findings = findings
        self._rounds = rounds
        self._pressed: list[list[tuple[str, str]]] = []

    async def __call__(self, reply: Reply) -> str | None:
        if not (unsettled := self._findings.unsettled()):
            return None
        owed = [(each.id, each.disposition) for each in unsettled if each.disposition != "unknown"]
        if not owed or owed in self._pressed or len(self._pressed) >= self._rounds:
            raise unverified(unsettled)
        self._pressed.append(list(owed))
        return (
            f"{listing(unsettled)}\nThe task is not done while these stand, whatever the checks "
            "say. Repair what needs it, call resolve_finding for each, and answer again."
        )


def unverified(unsettled: Sequence[Finding]) -> Unverified:
    first = unsettled[0]
    return Unverified(
        "open_findings",
        f"The run ends with {count(len(unsettled), 'unsettled finding')}. "
        f"{first.id} ({first.disposition}): {one_line(first.text)}",
        hint="They are in the result's `findings`, and in: synapse session show last",
    )


def _hash(path: Path) -> str:
    with suppress(OSError, ValueError), open_file(Path(os.path.normpath(path))) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return "missing"
