"""`plugin verify` and `install`: a folder is held to what a run will ask of each part of it."""

import shlex
from collections.abc import Iterator
from pathlib import Path

from packaging.version import Version

from synapse import __version__
from synapse.config.process_env import ProcessEnv
from synapse.core import front_matter
from synapse.core.errors import InvalidError
from synapse.core.frozen import Frozen
from synapse.core.messages import Json
from synapse.core.schema import Validator
from synapse.core.text import decode
from synapse.delegation import registry
from synapse.mcp import saved
from synapse.mcp.tools import MAX_NAME
from synapse.memory import authoring
from synapse.plugins import contents, manifest
from synapse.plugins.active import fits
from synapse.plugins.manifest import Plugin
from synapse.plugins.store import PluginStore
from synapse.workspace.files import real


class Source(Frozen):
    plugin: Plugin
    files: dict[str, contents.File]


def verify(given: Path) -> Source:
    about = manifest.read(folder := real(given))
    try:
        files = contents.read(folder, is_source=True)
    except ValueError as error:
        raise InvalidError("plugin", f"{given} cannot be a plugin: {error}.") from None
    source = Source(Plugin(about, folder, contents.digest(files)), files)
    if problems := [*_in_the_manifest(source.plugin), *_in_the_files(source)]:
        raise InvalidError("plugin", f"{given} is not a valid plugin: {'; '.join(problems)}.")
    return source


def install(env: ProcessEnv, given: Path) -> Plugin:
    source = verify(given)
    return PluginStore(env).install(source.plugin.manifest, source.files)


def describe(plugin: Plugin) -> Json:
    """With every command that it would run, for a person who decides whether to use it."""
    about, folder = plugin.manifest, plugin.folder
    profiles = list(map(registry.read, registry.files_in(folder)))
    return {
        **about.model_dump(include={"name", "version", "description"}),
        "sha256": plugin.sha256,
        "path": str(folder),
        "agents": [profile.name for profile in profiles],
        "skills": sorted(path.parent.name for path in folder.glob("skills/*/SKILL.md")),
        "rules": sorted(str(path.relative_to(folder)) for path in folder.glob("rules/**/*.md")),
        "checks": [check for each in profiles for check in (*each.checks, *each.advisory_checks)],
        "hooks": [f"{hook.event}: {hook.command}" for hook in about.hooks],
        "tools": [f"{plugin.tool_name(tool)}: {tool.command}" for tool in about.tools],
        "mcp_servers": [
            f"{name}: {server.url or shlex.join([server.command or '', *server.args])}"
            for name, server in plugin.servers().items()
        ],
    }


def _in_the_manifest(plugin: Plugin) -> Iterator[str]:
    about, place = plugin.manifest, "version"
    try:
        Version(about.version)
        for name, wanted in about.requires.plugins.items():
            place = f"requires.plugins.{name}"
            fits("0", wanted)
        place = "requires.synapse"
        if not fits(__version__, about.requires.synapse):
            raise ValueError(f"this Synapse is {__version__}")
        for number, tool in enumerate(about.tools):
            place = f"tools.{number}"
            Validator(tool.input_schema)
            if tool.input_schema.get("type") != "object":
                raise ValueError('its input_schema must have the type "object"')
            if len(name := plugin.tool_name(tool)) > MAX_NAME:
                raise ValueError(f"{name} is over {MAX_NAME} characters")
            if tool.name in (other.name for other in about.tools[:number]):
                raise ValueError("its name is taken")
        place = "mcp_servers"
        for name in plugin.servers():
            saved.check_name(name)
    except (ValueError, InvalidError) as error:
        yield f"{manifest.FILE}: {place}: {str(error).rstrip('.')}"


def _in_the_files(source: Source) -> Iterator[str]:
    folder = source.plugin.folder
    for path in registry.files_in(folder):
        try:
            registry.read(path)
        except InvalidError as error:
            yield error.message.removeprefix(f"{folder}/").rstrip(".")
    for path in sorted(folder.glob("skills/*/SKILL.md")):
        yield from (f"{path.relative_to(folder)}: {each}" for each in authoring.validate(path))
    for name, file in source.files.items():
        try:
            if name.startswith("rules/") and name.endswith(".md"):
                file.data.decode()
                front_matter.split(decode(file.data).strip())
        except ValueError as error:
            yield f"{name}: {error}"
