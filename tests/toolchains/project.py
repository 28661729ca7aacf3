"""The projects of this suite, each of which is one file in `projects`."""

import tomllib
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).with_name("projects")
NAMES = sorted(path.stem for path in FOLDER.glob("*.toml"))


@dataclass(frozen=True)
class Project:
    """A project with a dependency and one bug. `Job` fills in each `@name@` in its texts."""

    programs: list
    """The programs whose folders are on the job's PATH."""
    setup: str
    """The job's earlier step. What it leaves that git does not ignore is committed."""
    check: str
    symptom: str
    """What the check prints for the bug, and for no other failure."""
    success: str
    """What the check prints once it passes."""
    fix: dict
    """The arguments of the `edit_file` call that repairs the bug."""
    files: dict
    caches: list = field(default_factory=list)
    """The folders in the home that the job fills."""
    home: dict = field(default_factory=dict)
    """The job's settings files."""
    env: dict = field(default_factory=dict)
    server: dict = field(default_factory=dict)
    """Files in the folder `@server@`, which is served at `@url@`."""
    repositories: list = field(default_factory=list)
    """The folders there that become git repositories, with the tag `v1.0.0`."""
    publish: str = ""
    """A script that makes packages of those files."""
    database: str = ""
    """The service name of a PostgreSQL server, which listens on `@port@`."""
    teardown: str = ""
    """A script that stops the daemons which the job started."""
    daemon_files: list = field(default_factory=list)
    """The folders in the home that those daemons write to while they wait."""

    @classmethod
    def load(cls, name):
        data = tomllib.loads((FOLDER / f"{name}.toml").read_text())
        if "like" in data:
            return cls(**vars(cls.load(data.pop("like"))) | data)
        return cls(**data)
