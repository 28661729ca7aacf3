"""Which host folders the programs on PATH need, without the credentials that lie beside them."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from synapse.config.process_env import ProcessEnv
from synapse.workspace.files import real

SYSTEM_FOLDERS = tuple(
    map(Path, ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"))
)

_PROGRAM_FOLDERS = ("bin", "sbin", "shims")
# An allowlist of what stands beside `bin`, so `credentials.toml` and `etc/npmrc` stay out.
_PARTS = (
    *_PROGRAM_FOLDERS,
    *("lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"),  # any prefix, venvs
    *("versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs"),  # version managers
    *("registry", "pkg"),  # packages that cargo and go have downloaded
)
_PARTS_BY_MARKER = {
    "conda-meta": ("conda-meta", "ssl"),
    "go.env": ("go.env", "VERSION", "src"),
    "release": ("release", "conf", "jmods"),
}
_RUSTUP = ("toolchains", "settings.toml", "update-hashes", "downloads", "tmp")
_LIBRARIES = frozenset((*_RUSTUP, *_PARTS)).union(*_PARTS_BY_MARKER.values())
_PYTHON = re.compile(r"(python|pypy)[0-9.]*t?")


def toolchain_folders(env: ProcessEnv, roots: Sequence[Path], interpreter: Path) -> set[Path]:
    """Paths outside the workspace and the system folders to show read-only, as PATH names them."""
    entries = env.variables.get("PATH", "").split(os.pathsep)
    path = [Path(os.path.normpath(entry)) for entry in entries if os.path.isabs(entry)]
    trusted = [folder for folder in path if not _is_inside(folder, roots)]
    folders = {interpreter.parent, *trusted}
    for folder in trusted:
        if not _is_system(folder) or folder.is_relative_to("/usr/local"):
            folders.update(_linked_folders(folder))
    # A repository decides where its own links point, so only a venv's interpreter is followed.
    for folder in {*folders, *path, *_venvs((*roots, env.cwd))}:
        if os.path.isfile(folder.parent / "pyvenv.cfg"):
            hops = [hop for hop in _hops(folder / "python") if _PYTHON.fullmatch(hop.name)]
            folders.update(hop.parent for hop in hops if hop.parent.name == "bin")

    found = {part for folder in folders if not _is_system(folder) for part in _parts(folder, env)}
    if any(os.path.exists(folder / "rustup") for folder in trusted):
        rustup = Path(env.variable("RUSTUP_HOME") or env.home / ".rustup")
        found.update(rustup / name for name in _RUSTUP)
    return {part for part in found if _may_be_shown(part, env, roots)}


def program_folders(shown: Iterable[Path]) -> list[Path]:
    """Those that people put files of their own in, unlike the libraries beside them."""
    return [path for path in shown if path.name in _PROGRAM_FOLDERS or path.name not in _LIBRARIES]


def _parts(folder: Path, env: ProcessEnv) -> list[Path]:
    prefix = folder.parent
    if folder.name not in _PROGRAM_FOLDERS or real(prefix) in (env.home, Path("/tmp")):
        return [folder]
    if real(prefix) == env.home / ".local":  # Its `share` holds keyrings and application data.
        return [folder, prefix / "lib"]
    names = [*_PARTS]
    for marker, more in _PARTS_BY_MARKER.items():
        names += more if os.path.exists(prefix / marker) else ()
    return [prefix / name for name in names]


def _venvs(folders: Iterable[Path]) -> list[Path]:
    """Venvs that are not activated, for commands such as `.venv/bin/pytest` and `uv run`."""
    return [folder / name / "bin" for folder in folders for name in (".venv", "venv", "env")]


def _linked_folders(folder: Path) -> set[Path]:
    """Where pipx, uv and the like really keep the programs that they link into `folder`."""
    try:
        with os.scandir(folder) as entries:
            links = [Path(entry.path) for entry in entries if entry.is_symlink()]
    except OSError:
        return set()
    return {
        hop.parent if hop.parent.name in _PROGRAM_FOLDERS else hop
        for link in links
        for hop in _hops(link)
    }


def _hops(program: Path) -> Iterator[Path]:
    """Each place that a chain of links to a program passes through."""
    if not (os.path.isfile(program) and os.access(program, os.X_OK)):
        return
    yield real(program)
    while program.is_symlink():
        program = Path(os.path.normpath(real(program.parent) / program.readlink()))
        yield program


def _is_system(path: Path) -> bool:
    return any(map(path.is_relative_to, (*SYSTEM_FOLDERS, Path("/etc/alternatives"))))


def _is_inside(path: Path, roots: Sequence[Path]) -> bool:
    return any(spelling.is_relative_to(root) for spelling in (path, real(path)) for root in roots)


def _may_be_shown(path: Path, env: ProcessEnv, roots: Sequence[Path]) -> bool:
    source = real(path)
    private = (env.home, env.data_dir, *roots, Path("/tmp"), Path("/run"), Path("/etc"))
    return (
        os.path.exists(source)
        and not _is_inside(path, roots)
        and not source.is_relative_to(env.data_dir)
        and not any(folder.is_relative_to(source) for folder in private)
    )
