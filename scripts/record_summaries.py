"""Record what real test runners print, for the tests of `synapse.verify.summary`.

Usage: record_summaries.py [NAME...]

Each `tests/verify/summaries/NAME.toml` holds a small project and the commands to run in it. Their
output goes to `NAME.json`. The programs must be on PATH, and nothing is downloaded.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

SAMPLES = Path(__file__).parents[1] / "tests" / "verify" / "summaries"
INHERITED = ("PATH", "JAVA_HOME", "DOTNET_ROOT", "RUSTUP_HOME")
# An absolute path outside the project. A colour code may come just before it.
FOREIGN_PATH = re.compile(r"/(?:opt|root|home|work|usr|tmp|var)/[\w.@+/-]*")


def scrub(output: str, folder: Path) -> str:
    """Replace the paths of this machine."""
    output = output.replace(str(folder), "")
    return FOREIGN_PATH.sub(lambda path: "/installed/" + Path(path[0]).name, output)


def run(script: str, files: dict[str, str], folder: Path) -> str:
    """Run a script in a fresh copy of the project, and return all that it prints."""
    project = folder / "project"
    shutil.rmtree(project, ignore_errors=True)
    for name, text in files.items():
        path = project / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")
    environment = {name: os.environ[name] for name in INHERITED if name in os.environ}
    environment.update(HOME=str(folder), LANG="C.UTF-8", TERM="xterm")
    finished = subprocess.run(
        ["bash", "-c", script],
        cwd=project,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=300,
    )
    return scrub(finished.stdout.decode("utf-8", "replace"), folder)


def record(path: Path, folder: Path) -> None:
    """Run each case of a project with colour off and on, and save the output."""
    project = tomllib.loads(path.read_text("utf-8"))
    files = project["files"]
    prelude = project.get("prelude", "")
    version = run(f"{prelude}\n{project['version']}", files, folder)
    cases = {}
    for name, case in project["cases"].items():
        if "command" not in case:
            continue
        plain = run(f"{prelude}\n{case['command']}", files, folder)
        cases[name] = {"plain": plain.split("\n")}
        if "colour" in project:
            coloured = run(f"{project['colour']}\n{prelude}\n{case['command']}", files, folder)
            cases[name]["colour"] = coloured.split("\n")
    run(project.get("cleanup", ""), files, folder)
    recording = {"format": 1, "version": version.strip(), "cases": cases}
    text = json.dumps(recording, indent=0, ensure_ascii=False)
    path.with_suffix(".json").write_text(text + "\n", "utf-8")


def main() -> None:
    """Record the projects that are named, or all of them."""
    named = [SAMPLES / f"{name}.toml" for name in sys.argv[1:]]
    for path in named or sorted(SAMPLES.glob("*.toml")):
        with tempfile.TemporaryDirectory() as folder:
            record(path, Path(folder).resolve())


if __name__ == "__main__":
    main()
