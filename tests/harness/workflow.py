"""Plays a GitHub workflow's shell steps, and the composite actions of this checkout.

Expressions may only name a value. Checking out and artifacts are done with local folders.
"""

import re
import shutil
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import yaml

from harness.command import CHECKOUT, git

_OURS = re.compile(r"your-org/synapse(/[^@]*)?@")


class Runner:
    def __init__(self, synapse, folder):
        self.origin = folder / "origin.git"
        self.artifacts = folder / "artifacts"
        self.summary = folder / "summary.md"
        self._synapse = synapse
        self._folder = folder
        (tools := folder / "tools").mkdir()
        (tools / "gh").write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" >> "{folder}/gh.log"\n')
        (tools / "gh").chmod(0o755)
        synapse.env["PATH"] = f"{tools}:{synapse.env['PATH']}"

    @property
    def gh(self):
        """The words that GitHub's command was called with."""
        return (self._folder / "gh.log").read_text().splitlines()

    def play(self, name, values=()):
        """Whether each job succeeded. `values` has those of the event, by their expressions."""
        git(self._folder, "clone", "-q", "--bare", self._synapse.cwd, self.origin)
        workflow = yaml.safe_load((CHECKOUT / "examples" / "github" / name).read_text())
        values, passed = dict(values), {}
        for job_name, job in workflow["jobs"].items():
            if passed.get(job.get("needs"), True) or job.get("if") == "always()":
                shards = job.get("strategy", {}).get("matrix", {}).get("shard", [0])
                runs = [self._job(job_name, job, values, shard) for shard in shards]
                passed[job_name] = all(runs)
        return passed

    def _job(self, name, job, values, shard):
        top = self._folder / f"{name}-{shard}"
        (top / "temp" / "synapse").mkdir(parents=True)
        (top / "work").mkdir()
        (top / "temp" / "synapse" / "venv").symlink_to(sys.prefix)  # As if installed already.
        own = values | {"runner.temp": top / "temp", "matrix.shard": shard}
        own |= {"secrets.ANTHROPIC_API_KEY": "", "github.token": "t"}
        has_passed = self.steps(job["steps"], own, top, {})
        outputs = job.get("outputs", {}) if has_passed else {}
        values |= {f"needs.{name}.outputs.{k}": _filled(v, own) for k, v in outputs.items()}
        return has_passed

    def steps(self, steps, values, top, inherited):
        has_passed = True
        for step in steps:
            if has_passed or step.get("if") == "always()":
                env = inherited | {k: _filled(v, values) for k, v in step.get("env", {}).items()}
                given = {k: _filled(v, values) for k, v in step.get("with", {}).items()}
                ok, outputs = self._step(step, given, top, env)
                values |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
                has_passed &= ok
        return has_passed

    def _step(self, step, given, top, env):
        if "run" in step:
            assert "${{" not in step["run"], "inputs must reach the shell through its environment"
            return self._shell(step["run"], top, env)
        if ours := _OURS.match(step["uses"]):
            folder = Path(f"{CHECKOUT}{ours[1] or ''}")
            action = yaml.safe_load((folder / "action.yml").read_text())
            inputs = {k: v.get("default") for k, v in action.get("inputs", {}).items()}
            assert given.keys() <= inputs.keys()
            values = {f"inputs.{k}": v for k, v in (inputs | given).items()}
            ok = self.steps(
                action["runs"]["steps"], values, top, env | {"GITHUB_ACTION_PATH": str(folder)}
            )
            values = defaultdict(str, values)  # An output that no step has set is empty.
            return ok, {
                k: _filled(v["value"], values) for k, v in action.get("outputs", {}).items()
            }
        self._stand_in(step["uses"], given, top / "work")
        return True, {}

    def _stand_in(self, action, given, work):
        if action.startswith("actions/checkout@"):
            git(work, "clone", "-q", self.origin, ".")
        elif action.startswith("actions/upload-artifact@"):
            source, kept = work / given["path"], self.artifacts / given["name"]
            kept.mkdir(parents=True)
            for path in source.iterdir() if source.is_dir() else [source]:
                shutil.copy(path, kept)
        else:
            assert action.startswith("actions/download-artifact@")
            for kept in self.artifacts.glob(given.get("name") or given["pattern"]):
                shutil.copytree(kept, work / given["path"], dirs_exist_ok=True)

    def _shell(self, script, top, env):
        (output := top / "output").write_text("")
        files = {"GITHUB_OUTPUT": output, "GITHUB_PATH": top / "path", "RUNNER_TEMP": top / "temp"}
        facts = {"GITHUB_RUN_ID": "7", "GITHUB_REF_NAME": "main", "GITHUB_REPOSITORY": "a/b"}
        env = (
            self._synapse.env
            | env
            | files
            | facts
            | {"GITHUB_STEP_SUMMARY": self.summary, "CI": "true"}
        )
        command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", script]
        ran = subprocess.run(command, cwd=top / "work", env=env, stdin=subprocess.DEVNULL)
        found = re.findall(r"^(.+)<<(\w+)\n((?s:.*?))\n\2$", output.read_text(), re.MULTILINE)
        return ran.returncode == 0, {name: value for name, _, value in found}


def _filled(text, values):
    return re.sub(r"\$\{\{ (\S+) \}\}", lambda found: str(values[found[1]]), str(text))
