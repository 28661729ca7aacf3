import json

import pytest


class Plugins:
    def __init__(self, synapse, folder):
        self._synapse = synapse
        self._folder = folder

    def make(self, files=(), name="kit", version="1.0.0", **manifest):
        folder = self._folder / f"{name} {version}"
        about = json.dumps({"name": name, "version": version, **manifest})
        for path, text in {"plugin.json": about, **dict(files)}.items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text)
        return folder

    def install(self, files=(), **manifest):
        done = self._synapse.ok("plugin", "install", self.make(files, **manifest), "--json")
        return json.loads(done.stdout)

    def use(self, files=(), **manifest):
        about = self.install(files, **manifest)
        self._synapse.ok("plugin", "use", f"{about['name']}@{about['version']}")
        return about

    @property
    def states(self):
        return {
            f"{r['name']}@{r['version']}": r["status"] for r in self._synapse.json("plugin", "list")
        }


@pytest.fixture
def plugins(synapse, tmp_path):
    return Plugins(synapse, tmp_path / "plugins")
