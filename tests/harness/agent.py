"""Runs the agent inside the test's process: the same run as `synapse exec`, without the command."""

import json
import os
import shutil
from contextlib import chdir
from types import SimpleNamespace
from unittest import mock

from harness import internals
from harness.command import need
from harness.model import say


class Agent:
    """Takes its directory, environment and model from the test's `Synapse`."""

    def __init__(self, synapse):
        self._synapse = synapse
        self.model = synapse.model

    def exec(self, task, **options):
        """Return the result object. The options are the fields of `RunOptions`."""
        if options.get("mode") == "auto":
            need(shutil.which("bwrap"), "Bubblewrap is not installed")
        with mock.patch.dict(os.environ, self._synapse.env, clear=True), chdir(self._synapse.cwd):
            result = internals.run_in_process(task, **options)
        return SimpleNamespace(**json.loads(result))

    def play(self, *steps, mode="auto", **options):
        """Return what the model is told by each of these calls, in a run that must complete."""
        self.model.script(*steps, say("Done."))
        self.result = self.exec("task", mode=mode, **options)
        assert (self.result.status, self.result.exit_code) == ("completed", 0), self.result.error
        return self.model.results
