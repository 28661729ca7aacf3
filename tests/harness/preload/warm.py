"""Imported once by the process that runs are forked from: what each would work out again."""

import gc

from pydantic import TypeAdapter

from synapse.agent import tool
from synapse.config.project import Project
from synapse.config.settings import ProviderSettings, Settings
from synapse.session import records

TypeAdapter(int)
for form in (Settings, ProviderSettings, Project):
    form.model_rebuild(force=True)
for arguments in tool.Arguments.__subclasses__():
    arguments.model_rebuild(force=True)
for kind in records._CLASSES:
    records._adapter(kind)
gc.freeze()  # So that a child does not copy every page by looking for garbage in it.
