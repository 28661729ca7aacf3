import os
import re

import pytest

from synapse.config.ecosystems import all_ecosystems
from synapse.runtime.ecosystems import find_toolchains

PACKAGE = '{"scripts": {"test": "jest"}}'
PYPROJECT = "[tool.pytest.ini_options]\n"
SCRIPT = "#!/bin/sh\n"


def write(root, files):
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if text == SCRIPT:
            path.chmod(0o755)


def found(root, cwd=".", may_read=lambda path: True):
    return [
        (os.path.relpath(each.folder, root), each.ecosystem.name, each.test_command)
        for each in find_toolchains(root, root / cwd, may_read)
    ]


@pytest.mark.parametrize(
    ("files", "name", "command"),
    [
        ({"requirements.txt": "flask\npytest==8\n"}, "pip", "python3 -m pytest"),
        ({"pyproject.toml": "# No pytest here.\n"}, "pip", None),
        ({"setup.py": "", ".venv/bin/pytest": SCRIPT}, "pip", ".venv/bin/pytest"),
        ({"pyproject.toml": PYPROJECT, "uv.lock": ""}, "uv", "uv run pytest"),
        ({"pyproject.toml": f"[tool.poetry]\n{PYPROJECT}"}, "Poetry", "poetry run pytest"),
        ({"package.json": PACKAGE}, "npm", "npm test"),
        ({"package.json": '{"config": {"test": "x"}}'}, "npm", None),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, "npm", None),
        ({"package.json": '{"scripts": ["test"]}'}, "npm", None),
        ({"package.json": "[" * 100_000}, "npm", None),
        ({"package.json": PACKAGE, "pnpm-lock.yaml": ""}, "pnpm", "pnpm test"),
        ({"package.json": '{"packageManager": "yarn@4.1.0"}'}, "Yarn", None),
        ({"package.json": PACKAGE, "bun.lock": ""}, "Bun", "bun run test"),
        ({"go.mod": ""}, "Go", "go test ./..."),
        ({"Cargo.toml": "[workspace]\n"}, "Cargo", "cargo test --workspace"),
        ({"pom.xml": ""}, "Maven", "mvn test"),
        ({"pom.xml": "", "mvnw": ""}, "Maven", "sh mvnw test"),
        ({"build.gradle.kts": "", "gradlew": SCRIPT}, "Gradle", "./gradlew test"),
        ({"Gemfile": "", ".rspec": ""}, "Bundler", "bundle exec rspec"),
        ({"My App.csproj": ""}, ".NET", "dotnet test"),
        ({"composer.json": "{}", "phpunit.xml": ""}, "Composer", "vendor/bin/phpunit"),
        ({"CMakeLists.txt": "project(a)\n"}, "CMake", None),
        ({"Makefile": "test: all\n\t./t\n"}, "Make", "make test"),
        ({"Makefile": "test := 1\n"}, "Make", None),
    ],
)
def test_files_show_the_toolchain_also_as_windows_saves_them(tmp_path, files, name, command):
    write(tmp_path, files)
    assert found(tmp_path) == [(".", name, command)]
    write(tmp_path, {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()})
    assert found(tmp_path) == [(".", name, command)]


def test_each_pattern_of_the_table_is_valid_and_finds_nothing_in_other_text():
    conditions = [each.when for row in all_ecosystems() for each in (row, *row.tests)]
    patterns = [clue.pattern for clues in conditions for clue in clues if clue.pattern]
    assert patterns
    assert [pattern for pattern in patterns if re.search(pattern, "no test specified")] == []


def test_subfolders_count_only_if_the_root_shows_nothing(tmp_path):
    write(tmp_path, {"api/go.mod": "", "vendor/go.mod": "", "a/b/go.mod": ""})
    assert found(tmp_path) == [("api", "Go", "go test ./...")]
    write(tmp_path, {"Makefile": ""})
    assert found(tmp_path) == [(".", "Make", None)]


def test_a_package_of_a_monorepo_has_the_roots_package_manager(tmp_path):
    write(tmp_path, {"package.json": "{}", "pnpm-lock.yaml": "", "web/package.json": PACKAGE})
    assert found(tmp_path, "web") == [("web", "pnpm", "pnpm test"), (".", "pnpm", None)]


def test_links_out_pipes_and_denied_files_show_nothing(tmp_path):
    root = tmp_path / "root"
    write(tmp_path, {"outside/package.json": PACKAGE, "root/go.mod": ""})
    (root / "package.json").symlink_to("../outside/package.json")
    (root / "linked").symlink_to("../outside")
    os.mkfifo(root / "Makefile")
    assert found(root, may_read=lambda path: path.name != "go.mod") == []
