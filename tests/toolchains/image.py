"""A Docker image with a C compiler, git and Python, like the default one.

It is made of this machine's Debian packages, since the tests' engine can reach no registry. It has
none of the toolchains under test, which Synapse must bring from the host.
"""

import os
import re
import subprocess
import tarfile
import tempfile
from pathlib import Path

NAME = "synapse-test-toolchains"
PACKAGES = "bash coreutils dash findutils gcc git grep libc-bin libc6-dev make python3 sed"
LINKS = "/bin /lib /lib64 /sbin /usr/bin/cc /etc/alternatives/cc"
"""Links that belong to no package."""
LEFT_OUT = ("/usr/share/doc/", "/usr/share/locale/", "/usr/share/man/")


def toolchain_image(engine):
    """The image's name. The first call for an engine builds it."""
    if not engine.api.images(NAME):
        with tempfile.NamedTemporaryFile() as archive:
            with tarfile.open(archive.name, "w") as tar:
                for path in sorted(set(_files())):
                    tar.add(path, recursive=False)
            engine.api.import_image_from_file(archive.name, repository=NAME)
    return NAME


def _files():
    listed = _dpkg_query("--listfiles", *_with_dependencies(PACKAGES.split())).splitlines()
    for name in listed + LINKS.split():
        if name.startswith("/") and not name.startswith(LEFT_OUT) and os.path.lexists(name):
            # A package lists /bin/sh, where /bin is a link to /usr/bin.
            yield Path(name).parent.resolve() / Path(name).name


def _with_dependencies(packages):
    table = _dpkg_query("--show", "--showformat", "${Package} ${Pre-Depends}, ${Depends}\n")
    installed = dict(line.split(" ", 1) for line in table.splitlines())
    found = set()
    while packages:
        package = packages.pop()
        if package in installed and package not in found:
            found.add(package)
            packages += re.findall(r"(?:^|, )([a-z0-9][a-z0-9.+-]+)", installed[package])
    return found


def _dpkg_query(*arguments):
    return subprocess.check_output(["dpkg-query", *arguments], text=True)
