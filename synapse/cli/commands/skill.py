"""`synapse skill`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from synapse.cli import output
from synapse.cli.common import JsonFlag, new_app
from synapse.core.text import one_line

if TYPE_CHECKING:
    from synapse.memory.skills import Skill

app = new_app("List, read, start or validate Agent Skills.")

Name = Annotated[str, Argument(metavar="NAME")]


@app.command("list")
def list_skills(as_json: JsonFlag = False) -> None:
    """List the skills that a run here is offered."""
    skills = _skills().values()
    rows = [[skill.name, skill.scope, one_line(skill.description, 100)] for skill in skills]
    text = output.table_text(rows) or "There are no skills. Start one: synapse skill new NAME"
    output.show([skill.to_json() for skill in skills], as_json, text)


@app.command()
def show(name: Name, as_json: JsonFlag = False) -> None:
    """Print a skill's instructions."""
    from synapse.core.errors import InvalidError

    if (skill := _skills().get(name)) is None:
        raise InvalidError(
            "no_skill", f"There is no skill {name!r}.", hint="See: synapse skill list"
        )
    text = f"{output.fields_text(skill.to_json())}\n\n{skill.body}"
    output.show({**skill.to_json(), "body": skill.body}, as_json, text)


@app.command()
def new(
    name: Name,
    description: Annotated[
        str, Option(metavar="TEXT", help="The model chooses the skill by this alone.")
    ] = "Say what this skill does, and when to use it.",
    scope: Annotated[Literal["project", "user"], Option(help="Whose skill.")] = "project",
    as_json: JsonFlag = False,
) -> None:
    """Start a skill."""
    from synapse.config.process_env import ProcessEnv
    from synapse.memory.authoring import scaffold
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    top = env.data_dir if scope == "user" else find_root(env.cwd) / ".synapse"
    path = scaffold(top, name, description, private=scope == "user")
    output.show({"name": name, "path": str(path)}, as_json, f"Wrote {path}.")


@app.command()
def validate(
    target: Annotated[str, Argument(metavar="NAME|DIR")], as_json: JsonFlag = False
) -> int:
    """Hold a skill to the specification. Exit 1 if it falls short."""
    from synapse.config.process_env import ProcessEnv
    from synapse.memory import authoring, skills
    from synapse.workspace.location import find_root

    env = ProcessEnv.current()
    folders = (
        Path(target),
        *(s / target for s in skills.skill_folders(env, [find_root(env.cwd)])),
    )
    path = next((folder for folder in folders if (folder / skills.FILE).exists()), Path(target))
    problems = authoring.validate(path)
    text = "\n".join(f"{path}: {problem}." for problem in problems) or f"{path} is valid."
    output.show({"path": str(path), "valid": not problems, "problems": problems}, as_json, text)
    return int(bool(problems))


def _skills() -> "dict[str, Skill]":
    from synapse.config.process_env import ProcessEnv
    from synapse.memory import skills
    from synapse.memory.reader import InstructionReader
    from synapse.runtime.config import resolve_config
    from synapse.runtime.options import RunOptions

    env = ProcessEnv.current()
    config = resolve_config(env, RunOptions())
    for warning in config.extensions.warnings:
        output.warn(warning)
    policy = config.policy(env)
    reader = InstructionReader(policy, env.data_dir, output.warn)
    found = skills.discover(reader, env, config.extensions.plugin_folders)
    return {name: skill for name, skill in found.items() if policy.may_use("skill", name)}
