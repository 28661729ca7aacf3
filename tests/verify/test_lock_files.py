from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.dict_tree import DictTree
from synapse.verify.lock_files import LockChange, changed_lock_files


def made_by(tool, name):
    """Return the name and text of a lock file that the real tool wrote. Only its hosts differ."""
    path = Path(__file__).parent / "lock_samples" / f"{tool}_{name}.txt"
    return name, path.read_text()


# In each sample the project is `calc` at version 1.0.0.
SAMPLES = {
    "npm": (*made_by("npm", "package-lock.json"), "@types/ms", "0.7.34"),
    "npm1": (*made_by("npm1", "package-lock.json"), "@types/ms", "0.7.34"),
    "pnpm7": (*made_by("pnpm7", "pnpm-lock.yaml"), "@types/ms", "0.7.34"),
    "pnpm8": (*made_by("pnpm8", "pnpm-lock.yaml"), "@types/ms", "0.7.34"),
    "pnpm9": (*made_by("pnpm", "pnpm-lock.yaml"), "@types/ms", "0.7.34"),
    "yarn": (*made_by("yarn", "yarn.lock"), "@types/ms", "0.7.34"),
    "uv": (*made_by("uv", "uv.lock"), "six", "1.16.0"),
    "poetry": (*made_by("poetry", "poetry.lock"), "six", "1.16.0"),
    "pipenv": (*made_by("pipenv", "Pipfile.lock"), "six", "1.16.0"),
    "cargo": (*made_by("cargo", "Cargo.lock"), "itoa", "1.0.11"),
    "yarn4": (
        "yarn.lock",
        '__metadata:\n  version: 8\n\n"calc@workspace:.":\n  version: 1.0.0\n\n'
        '"ms@npm:^2, ms@npm:^2.1":\n  version: 2.1.3\n  checksum: sha512-a\n',
        "ms",
        "2.1.3",
    ),
    "bun": (
        "bun.lock",
        '{"packages": {"calc": ["calc@workspace:1.0.0"], "ms": ["ms@2.1.3", "", {}, "sha512-a"],}}',
        "ms",
        "2.1.3",
    ),
    "pdm": ("pdm.lock", '[[package]]\nname = "Six"\nversion = "1.16.0"\n', "six", "1.16.0"),
    "go": (
        "go.sum",
        "a.example/b v1.2.0 h1:a=\na.example/b v1.2.0/go.mod h1:b=\n",
        "a.example/b",
        "v1.2.0",
    ),
    "bundler": (
        "Gemfile.lock",
        "PATH\n  remote: .\n  specs:\n    calc (1.0.0)\n\n"
        "GEM\n  specs:\n    ffi (1.17.0-x86_64-linux)\n      rake (>= 1.0.0)\n",
        "ffi",
        "1.17.0",
    ),
    "composer": (
        "composer.lock",
        '{"content-hash": "sha256", "packages-dev": [{"name": "psr/log", "version": "3.0.2"}]}',
        "psr/log",
        "3.0.2",
    ),
    "gradle": ("gradle.lockfile", "# a: b\na:b:4.13=sha256Path\nempty=\n", "a:b", "4.13"),
    "nuget": (
        "packages.lock.json",
        '{"dependencies": {"net8.0": {"xunit": {"resolved": "2.9.0"},'
        ' "calc": {"type": "Project", "dependencies": {"core": "[1.0.0, )"}}}}}',
        "xunit",
        "2.9.0",
    ),
}
EACH_TOOL = pytest.mark.parametrize("tool", SAMPLES)


def changes(name, old, new, *commands, files=None, cwd=None):
    before = DictTree({name: old} | (files or {}))
    return changed_lock_files([name], before, DictTree({name: new}), commands, cwd)


def upgraded(tool, *commands, folder="", **options):
    name, text, _, version = SAMPLES[tool]
    return changes(folder + name, text, text.replace(version, "9.9"), *commands, **options)


@EACH_TOOL
def test_another_version_is_reported(tool):
    name, _, package, version = SAMPLES[tool]
    packages = tuple(sorted([f"{package}@{version}", f"{package}@9.9"]))
    assert upgraded(tool) == [LockChange(name, packages)]


@EACH_TOOL
def test_the_projects_version_hashes_and_formatting_do_not_count(tool):
    name, text, _, _ = SAMPLES[tool]
    new = text.replace("1.0.0", "2.0.0").replace("sha", "md").replace("h1:", "h2:")
    assert changes(name, text, "\ufeff" + new.replace("\n", "\r\n\r\n")) == []


def test_a_new_or_deleted_lock_file_is_reported_if_it_names_packages():
    name, text, _, _ = SAMPLES["uv"]
    assert changes(name, None, text) == [LockChange(name, ("six@1.16.0",))]
    assert changes(name, text, None) == [LockChange(name, ("six@1.16.0",))]
    assert changes(name, None, "version = 1\n") == []


def test_a_newer_format_with_the_same_packages_does_not_count():
    assert changes("package-lock.json", SAMPLES["npm1"][1], SAMPLES["npm"][1]) == []
    assert changes("pnpm-lock.yaml", SAMPLES["pnpm7"][1], SAMPLES["pnpm9"][1]) == []


@pytest.mark.parametrize("text", ["<<<<<<<", "[]", '{"packages": 1}', "[" * 100_000], ids=range(4))
def test_an_unreadable_lock_file_is_reported_without_packages(text):
    name = "package-lock.json"
    assert changes(name, "{}", text) == [LockChange(name, ())]


def test_a_tests_data_is_no_lock_file():
    assert upgraded("npm", folder="tests/fixtures/") == []


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("npm", "CI=1 npm ci --silent && npm test"),
        ("pnpm9", "npx pnpm install --frozen-lockfile"),
        ("yarn", "yarn --immutable"),
        ("uv", "uv run pytest"),
        ("uv", "python3 -m uv sync"),
        ("cargo", "cargo +nightly test"),
        ("cargo", "make"),
        ("go", "go test ./..."),
        ("gradle", "./gradlew test"),
        ("bundler", "bundle exec rspec"),
    ],
)
def test_nothing_is_reported_if_a_command_installs_from_it(tool, command):
    assert upgraded(tool, command, files={"Makefile": "all:\n\tcargo test"}, cwd="") == []


@pytest.mark.parametrize(
    ("tool", "command"),
    [
        ("npm", "npm test"),
        ("npm", "echo npm ci"),
        ("npm", "npm install -g jest"),
        ("npm", "pnpm install"),
        ("yarn", "yarn test"),
        ("uv", "uv run --no-sync pytest"),
        ("poetry", "poetry run pytest"),
        ("cargo", "cargo fmt --check"),
    ],
)
def test_other_commands_install_nothing(tool, command):
    assert upgraded(tool, command)


def test_an_installer_covers_only_its_own_project():
    assert not upgraded("npm", "cd web && npm ci", folder="web/", cwd="")
    assert not upgraded("npm", "npm --prefix web ci", folder="web/", cwd="")
    assert not upgraded("cargo", "cargo test", cwd="crates/a")
    assert not upgraded("nuget", "dotnet test", folder="src/Calc/", cwd="")
    assert upgraded("npm", "cd api && npm ci", folder="web/", cwd="")
    assert upgraded("npm", "npm ci", folder="web/", cwd="")


@settings(max_examples=100)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 400), st.integers(0, 40))
def test_a_damaged_file_gives_the_same_answer_in_both_directions(tool, start, length):
    name, text, _, _ = SAMPLES[tool]
    damaged = text[:start] + text[start + length :]
    assert changes(name, text, damaged) == changes(name, damaged, text)
