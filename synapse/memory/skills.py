"""Agent Skills: folders with a `SKILL.md`, of which the model first sees only a line each."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from synapse.config.process_env import ProcessEnv
from synapse.core import front_matter, tags
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.core.text import count, one_line, some
from synapse.memory.reader import InstructionReader, Warn
from synapse.policy.boundary import Boundary, is_secret_name
from synapse.workspace.files import passes_through, real, walk

FILE = "SKILL.md"
BUDGET = 16_000
"""Bytes of names and descriptions that are loaded unasked."""
MAX_DESCRIPTION = 1024

_SHARED = (Path(".agents", "skills"), Path(".claude", "skills"))
_MAX_LISTED = 50


class Skill(Frozen):
    name: str
    description: str
    folder: Path
    scope: str
    body: str

    def files(self) -> str:
        entries = (e for e in islice(walk([self.folder]), 2000) if not is_secret_name(e.name))
        names = {os.path.relpath(e.path, self.folder) for e in entries if os.path.isfile(e.path)}
        return some(sorted(names - {FILE}), _MAX_LISTED)

    def to_json(self) -> Json:
        facts = {"name": self.name, "description": self.description, "scope": self.scope}
        return facts | {"path": str(self.folder / FILE)}


def skill_folders(env: ProcessEnv, roots: Sequence[Path]) -> list[Path]:
    """The folders that hold skills, the strongest first."""
    own = [root / name for root in roots for name in (Path(".synapse", "skills"), *_SHARED)]
    return [*own, env.data_dir / "skills", *(env.home / name for name in _SHARED)]


def discover(
    reader: InstructionReader, env: ProcessEnv, plugins: Sequence[Path]
) -> dict[str, Skill]:
    """The project's win, then the user's. Only one without a description or YAML is left out."""
    found: dict[str, Skill] = {}
    seen: set[Path] = set()
    own, brought = (
        skill_folders(env, reader.policy.boundary.roots),
        [p / "skills" for p in plugins],
    )
    for folder in _folders([*own, *brought]):
        if real(folder) in seen:
            continue
        seen.add(real(folder))
        if (skill := _load(reader, folder)) is None:
            continue
        skill = replace(skill, scope="plugin") if folder.parent in brought else skill
        first = found.setdefault(skill.name, skill)
        is_override = first.scope == "project" and skill.scope == "plugin"
        if not is_override and (first.description, first.body) != (skill.description, skill.body):
            reader.warn(f"The skill {skill.name!r} in {first.folder} hides the one in {folder}.")
    return dict(sorted(found.items()))


def user_skill_folders(env: ProcessEnv, boundary: Boundary) -> tuple[Path, ...]:
    """The user's skills, for the boundary to show. A link to home must not open all of that."""
    folders = [
        real(folder)
        for folder in _folders(skill_folders(env, ()))
        if not passes_through(folder, boundary.roots, but=boundary.hidden)
    ]
    private = (env.home, env.data_dir, *boundary.roots)
    narrow = (f for f in folders if not any(path.is_relative_to(f) for path in private))
    return tuple({folder for folder in narrow if not boundary.is_open(folder)})


def problems(fields: Mapping[str, Any], folder: str) -> list[str]:
    """Where front matter departs from the Agent Skills specification."""
    name, description = fields.get("name"), fields.get("description")
    compatibility, metadata = fields.get("compatibility", ""), fields.get("metadata") or {}
    checks = {
        "`name` must be up to 64 lowercase letters, digits and single hyphens": is_name(name),
        f"`name` must be the folder's, {folder!r}": name == folder or not is_name(name),
        "`description` is missing": _is_text(description),
        f"`description` is over {MAX_DESCRIPTION:,} characters": not _is_text(description)
        or len(fields["description"].strip()) <= MAX_DESCRIPTION,
        "`compatibility` must be text of up to 500 characters": isinstance(compatibility, str)
        and len(compatibility) <= 500,
        "`metadata` must map names to text": isinstance(metadata, dict)
        and all(isinstance(value, str) for value in metadata.values()),
    }
    return [problem for problem, holds in checks.items() if not holds]


def is_name(name: object) -> bool:
    is_words = isinstance(name, str) and re.fullmatch(r"[^\W_]+(?:-[^\W_]+)*", name[:66])
    return bool(is_words) and len(str(name)) <= 64 and name == str(name).lower()


class SkillsInbox:
    """The inbox that names the skills, once in a conversation."""

    def __init__(self, skills: Iterable[Skill], window: int, warn: Warn) -> None:
        budget, lines, bare = min(BUDGET, window // 4), [], 0
        room = budget
        for skill in sorted(skills, key=lambda skill: skill.scope):
            line = f"- {skill.name}: {skill.description}"
            room -= len(line.encode()) + 1
            if room >= 0:
                lines.append(line)
                continue
            bare += 1
            if room > -4 * budget:  # Names alone are short, but they too must end somewhere.
                lines.append(f"- {skill.name}")
        if bare:
            warn(f"The list of skills was cut at {budget:,} bytes, for {count(bare, 'skill')}.")
        self._text = tags.tagged("skills", "\n".join(lines)) if lines else ""
        self._is_told = False

    def __call__(self) -> list[str]:
        was_told, self._is_told = self._is_told, True
        return [] if was_told or not self._text else [self._text]

    def restore(self, seen: str) -> None:
        self._is_told = self._text in seen

    def pinned_text(self) -> str:
        return self._text


def _folders(tops: Sequence[Path]) -> Iterator[Path]:
    for shelf in tops:
        with suppress(OSError):
            names = sorted(os.listdir(shelf))
            yield from (shelf / name for name in names if os.path.lexists(shelf / name / FILE))


def _load(reader: InstructionReader, folder: Path) -> Skill | None:
    if (text := reader.read(path := folder / FILE)) is None:
        return None
    try:
        fields, body = front_matter.split(text)
        if not _is_text(fields.get("description")):
            raise ValueError("its front matter has no `description`")
    except ValueError as error:
        reader.refuse(path, str(error))
        return None
    for problem in problems(fields, folder.name):
        reader.warn(f"{reader.name(path)}: {problem}.")
    name = one_line(fields["name"] if _is_text(fields.get("name")) else folder.name, 64)
    description = one_line(fields["description"], MAX_DESCRIPTION)
    scope = "user" if reader.is_users(folder) else "project"
    return Skill(name, description, real(folder), scope, body)


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())
