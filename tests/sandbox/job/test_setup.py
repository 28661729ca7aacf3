"""Which of the job's variables and paths a sandbox gets."""

from pathlib import Path

import pytest

from synapse.config.ecosystems import all_ecosystems
from synapse.config.process_env import ProcessEnv
from synapse.policy.boundary import Boundary
from synapse.sandbox.job.mounts import job_mounts
from synapse.sandbox.job.setup import job_setup
from synapse.sandbox.job.variables import tool_variables


class Job:
    def __init__(self, base):
        self.base = base
        self.home = base / "home"
        self.root = base / "work"
        self.write({"work/a": "", "home/.synapse/a/b": ""})

    def write(self, files):
        for name, text in files.items():
            (self.base / name).parent.mkdir(parents=True, exist_ok=True)
            (self.base / name).write_text(text.replace("BASE", str(self.base)))

    def mounts(self, variables=(), names=(), folders=()):
        """The kind of each mount, by its path below the base."""
        variables = {name: text.replace("BASE", str(self.base)) for name, text in variables}
        data = self.home / ".synapse"
        self.setup = job_setup(
            ProcessEnv(variables, self.root, self.home, data),
            Boundary(self.root, hidden=(data,)),
            names=names,
            folders=[folder.replace("BASE", str(self.base)) for folder in folders],
            keys=[],
            layers_folder=data / "layers",
        )
        mounts = job_mounts(self.setup.files, self.home, [])
        # The machine may have settings of its own in /etc.
        own = [mount for mount in mounts if mount.kind != "file" or self.base in mount.path.parents]
        return {str(mount.path).removeprefix(f"{self.base}/"): mount.kind for mount in own}


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PYTEST_ADDOPTS", "-W error -k test_token --deselect tests/test_auth.py::test_key"),
        ("GOFLAGS", "-mod=vendor -tags=auth"),
        ("NODE_OPTIONS", "--max-old-space-size=4096"),
        ("CFLAGS", "-O2 -DUSE_AUTH=1"),
        ("MAVEN_OPTS", "-Dauth=false -Xmx1g"),
        ("npm_config_registry", "https://npm.test/@scope/"),
        ("NPM_CONFIG_REGISTRY", "https://npm.test/"),
        ("PIP_INDEX_URL", "http://localhost:3141/simple"),
        ("CARGO_REGISTRIES_OWN_INDEX", "ssh://git@git.test/index"),
        ("CARGO_PROFILE_TEST_OPT_LEVEL", "3"),
    ],
)
def test_a_variable_that_shapes_results_is_passed(name, value):
    assert tool_variables({name: value}, ["known-secret"]).passed == {name: value}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("PIP_INDEX_URL", "https://me:pw@pypi.test/simple"),
        ("GOPROXY", "https://proxy.test,https://abc@own.test"),
        ("UV_INDEX_URL", "https://pypi.test/simple?token=abc"),
        ("PIP_EXTRA_INDEX_URL", "https://pypi.test/known-secret/simple"),
        ("GRADLE_OPTS", "-Dorg.gradle.project.repoPassword=abc"),
        ("PYTEST_ADDOPTS", "--api-key abc"),
    ],
)
def test_a_variable_with_a_credential_is_withheld(name, value):
    variables = tool_variables({name: value}, ["known-secret"])
    assert (variables.passed, variables.withheld) == ({}, [name])


def test_other_variables_are_left_out_without_a_warning():
    names = ("CARGO_REGISTRIES_OWN_TOKEN", "NPM_CONFIG__AUTH", "HF_TOKEN", "GOAUTH", "OTHER")
    variables = tool_variables(dict.fromkeys(names, "a"), [])
    assert (variables.passed, variables.withheld) == ({}, [])


def test_a_withheld_variable_that_is_passed_by_name_gives_no_warning(job):
    job.mounts([("GOPROXY", "https://a:b@c.test")], names=["GOPROXY"])
    assert (job.setup.warnings, list(job.setup.passed_by_name)) == ([], ["GOPROXY"])


@pytest.mark.parametrize(
    ("variables", "files", "folder"),
    [
        ({"GOPATH": "BASE/a:BASE/b"}, {}, "a/pkg/mod"),
        ({"XDG_CACHE_HOME": "BASE/a"}, {}, "a/go-build"),
        ({"NPM_CONFIG_CACHE": "BASE/a"}, {}, "a/_cacache"),
        ({"MAVEN_OPTS": "-Xmx1g -Dmaven.repo.local=BASE/a"}, {}, "a"),
        ({}, {"home/.config/go/env": "GOMODCACHE=BASE/a"}, "a"),
        ({}, {"home/.npmrc": "store-dir = ~/a"}, "home/a"),
        ({}, {"home/.config/pypoetry/config.toml": "cache-dir = 'BASE/a'"}, "a/virtualenvs"),
    ],
)
def test_a_cache_is_found_where_a_variable_or_a_setting_moved_it(job, variables, files, folder):
    job.write({f"{folder}/file": "", **files})
    assert job.mounts(variables.items())[folder] == "read"
    assert job.setup.files.caches == {job.base / folder}


@pytest.mark.parametrize(
    "variable", [("CFLAGS", "-O2 -IBASE/a"), ("CLASSPATH", "BASE/a/*"), ("OWN", "BASE/a")]
)
def test_a_path_in_a_variable_can_be_read(job, variable):
    job.write({"a/file": ""})
    assert job.mounts([variable], names=["OWN"]) == {"a": "read"}


@pytest.mark.parametrize(
    "path",
    [
        *("/", "/etc", "/etc/ssl", "/proc/self", "/tmp", "/usr", "BASE", "BASE/home"),
        *("BASE/home/.ssh", "BASE/home/.synapse/a", "BASE/work/link", "BASE/to-home"),
        *("BASE/through-work", "BASE/a/id_rsa", "BASE/a/.git"),
    ],
)
def test_no_variable_or_folder_opens_a_private_path(job, path):
    job.write({"home/.ssh/a": "", "a/id_rsa": "", "a/.git/config": ""})
    (job.root / "link").symlink_to(job.base / "a")
    (job.base / "through-work").symlink_to(job.root / "link")
    (job.base / "to-home").symlink_to(job.home)
    variables = [(name, path) for name in ("PYTHONPATH", "GOMODCACHE", "OWN")]
    assert job.mounts(variables, names=["OWN"], folders=[path]) == {}


@pytest.mark.parametrize(
    ("name", "path"),
    [("KUBECONFIG", "home/.own/a"), ("KEY_FILE", "a/b"), ("RUNNER_TEMP", "a"), ("OWN", "a/c")],
)
def test_a_variable_passed_by_name_opens_no_login(job, name, path):
    job.write({"home/.own/a": "", "a/b": "", "a/c": "url: https://me:pw@db.test"})
    assert job.mounts([(name, f"BASE/{path}")], names=[name]) == {}


def test_a_users_folder_is_shown_without_known_credentials_or_else_named(job):
    job.write({"home/.m2/settings.xml": "<a>b</a>", "home/.ssh/a": ""})
    mounts = job.mounts(folders=["~/.m2", "~/.ssh", "~/missing"])
    assert mounts == {"home/.m2": "read", "home/.m2/settings.xml": "file"}
    assert [warning.split()[1] for warning in job.setup.warnings] == ["~/.ssh"]


def test_a_cache_in_a_writable_workspace_is_part_of_the_workspace(job):
    job.write({"work/.cache/a": ""})
    assert job.mounts([("GOCACHE", "BASE/work/.cache")]) == {}


def test_a_cache_that_is_a_link_is_shown_with_its_credentials_covered(job):
    job.write({"disk/cache/vcs/a": "", "home/go/pkg/a": ""})
    (job.home / "go/pkg/mod").symlink_to(job.base / "disk")
    assert job.mounts() == {"home/go/pkg/mod": "read", "home/go/pkg/mod/cache/vcs": "scratch"}


def test_a_cache_with_too_many_credentials_to_cover_is_left_out(job):
    job.write({f"home/.cargo/git/db/{n}/config": "https://a:b@c.test" for n in range(201)})
    assert job.mounts() == {}


def test_each_path_of_the_table_starts_at_something_known():
    rows = all_ecosystems()
    known = {name for row in rows for name in (*row.locations, *row.prefixes, *row.variables)}
    for row in rows:
        files = [name for kind in row.settings for name in kind.files]
        moved = [f"${name}" for kind in row.settings for name in kind.moves.values()]
        defaults = filter(None, row.locations.values())
        paths = (*row.caches, *row.installed, *row.credentials, *row.remotes, *files, *defaults)
        starts = {Path(path).parts[0] for path in (*paths, *moved)}
        assert starts <= {"~", "/", *(f"${name}" for name in known)}, row.name


def test_java_is_led_to_the_caches_of_home_when_commands_are_not_roots(job, monkeypatch):
    monkeypatch.setattr("os.geteuid", lambda: 1001)
    job.write({"home/.m2/repository/a": "", "home/.gradle/caches/a": ""})
    job.mounts([("MAVEN_OPTS", "-Xmx1g")])
    assert job.setup.variables == {
        "MAVEN_OPTS": f"-Duser.home={job.home} -Xmx1g",
        "GRADLE_USER_HOME": f"{job.home}/.gradle",
    }
