"""Edits as a patch for `git apply`. git writes it from the kept contents, not from the tree."""

import tempfile
from pathlib import Path

from synapse.core.errors import SynapseError
from synapse.core.text import some
from synapse.store.checkpoint_store import CheckpointStore, Edits
from synapse.workspace.git import Git


async def patch_of(edits: Edits, git: Git, checkpoints: CheckpointStore) -> bytes:
    """Every path must lie in the root of `git`."""
    files = {name: edit.files for name, edit in edits.items() if edit.kind}
    if not files:
        return b""
    lost = [
        n for n, sides in files.items() if not all(checkpoints.is_whole(s.blob) for s in sides if s)
    ]
    if lost:
        raise SynapseError(
            "patch_incomplete",
            f"No patch was written, since the contents of {some(sorted(lost))} were not kept.",
            hint="Commit or ignore large files, or raise SYNAPSE_CHECKPOINT_MAX_MB.",
        )
    blobs = {side.blob for sides in files.values() for side in sides if side}
    with tempfile.TemporaryDirectory(dir=git.private_dir) as folder:
        env = {"GIT_OBJECT_DIRECTORY": folder, "GIT_INDEX_FILE": f"{folder}/index"}

        async def run(*arguments: str, given: str = "", top: Path = Path(folder)) -> bytes:
            # With these guards on, git would leave a name such as `git~1` out in silence.
            flags = ("-c", "core.protectNTFS=false", "-c", "core.protectHFS=false")
            async with git.stream(*flags, *arguments, top=top, env=env, given=given) as output:
                return await output.read()

        store = ("hash-object", "-w", "--no-filters", "--stdin-paths")
        await run(*store, given="\n".join(blobs), top=checkpoints.path(""))
        trees = []
        for side in (0, 1):
            versions = {name: version for name in files if (version := files[name][side])}
            listed = "".join(f"{v.mode:o} {v.blob}\t{name}\0" for name, v in versions.items())
            await run("update-index", "-z", "--index-info", given=listed)
            trees.append((await run("write-tree")).decode().strip())
            Path(folder, "index").unlink(missing_ok=True)
        return await run("diff-tree", "-p", "--binary", "--full-index", "--no-renames", *trees)
