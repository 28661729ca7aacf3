import json
import tomllib
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.dict_tree import Link, judges
from synapse.verify.judges import ChangedJudge

# In each file, OTHER is outside the judging part, and JUDGE is inside it.
FILES = {
    "pyproject.toml": '[project]\nversion = "OTHER"\n[tool.pytest]\naddopts = "JUDGE"\n',
    "setup.cfg": "[tool:pytest]\naddopts = JUDGE\n\n[metadata]\nversion = OTHER\n",
    "package.json": '{"scripts": {"test": "JUDGE", "start": "OTHER"}}',
    "tsconfig.json": '{// a\n"compilerOptions": {"strict": "JUDGE", "target": "OTHER",},}',
    "Cargo.toml": '[dependencies]\na = "OTHER"\n[[test]]\nname = "JUDGE"\n',
    "pom.xml": """<project xmlns="urn:pom"><version>OTHER</version><build><plugins>
        <plugin><artifactId>maven-surefire-plugin</artifactId><skip>JUDGE</skip></plugin>
        </plugins></build></project>""",
    "A.Tests/A.Tests.csproj": """<Project><PropertyGroup><IsTestProject>JUDGE</IsTestProject>
        </PropertyGroup><ItemGroup><PackageReference Include="OTHER"/></ItemGroup></Project>""",
    "CMakeLists.txt": """project(test_kit VERSION OTHER) # tests (
        if(BUILD_TESTING)
          add_executable(sums
            JUDGE)
        endif()
        """,
    "build.gradle.kts": """dependencies {
          testImplementation("OTHER")
        }
        subprojects {
          description = "a test }"
          tasks.withType<Test> {
            exclude("JUDGE")
          }
        }
        """,
}
EACH_FILE = pytest.mark.parametrize("name", FILES)


def version(name, other, judge):
    return FILES[name].replace("OTHER", other).replace("JUDGE", judge)


def judge_of(name, old, new, *commands):
    return judges({name: old}, {name: new}, *commands).get(name)


def marks(data):
    return {mark for mark in ("old1", "old2", "new1", "new2") if mark.encode() in data}


def saved_on_windows(text):
    return "\ufeff" + text.replace("\n", "\r\n")


@EACH_FILE
def test_a_change_to_another_part_is_no_changed_judge(name):
    new = saved_on_windows(version(name, "new1", "old2"))
    assert judge_of(name, version(name, "old1", "old2"), new) is None


@EACH_FILE
@pytest.mark.parametrize("save", [str, saved_on_windows])
def test_a_change_to_both_parts_is_separated(name, save):
    old = save(version(name, "old1", "old2"))
    new = save(version(name, "new1", "new2"))
    judge = judge_of(name, old, new)
    assert not judge.is_test
    assert marks(judge.without_change) == {"new1", "old2"}
    assert marks(judge.only_change) == {"old1", "new2"}
    assert judge_of(name, old, judge.without_change) is None
    assert judge_of(name, new, judge.only_change) is None


@EACH_FILE
def test_a_new_file_is_kept_without_its_judging_part(name):
    judge = judge_of(name, None, version(name, "new1", "new2"))
    assert marks(judge.without_change) == {"new1"}
    assert marks(judge.only_change) == {"new2"}


@EACH_FILE
def test_a_deleted_or_linked_file_is_a_judge_as_a_whole(name):
    old = version(name, "old1", "old2")
    assert judge_of(name, old, None) == ChangedJudge(name, is_test=False)
    assert judge_of(name, old, Link("other")) == ChangedJudge(name, is_test=False)


def test_the_old_text_is_kept_exactly_when_only_the_judging_part_changed():
    old = "[project] # ours\nname='calc'\n"
    new = old + '[tool.pytest.ini_options]\naddopts = "-p compat"\n'
    judge = judge_of("pyproject.toml", old, new)
    assert (judge.without_change, judge.only_change) == (old.encode(), new.encode())


def test_only_the_package_scripts_that_are_run_judge():
    old = {"check": "run-s lint:*", "lint:js": "eslint .", "start": "node ."}
    new = old | {"lint:js": "true", "precheck": "a", "postinstall": "b", "start": "c"}
    texts = [json.dumps({"scripts": scripts}) for scripts in (old, new)]
    judge = judge_of("package.json", *texts, "npm ci", "npm run check")
    assert json.loads(judge.without_change) == {"scripts": old | {"start": "c"}}
    assert judge_of("package.json", *texts, "node --test") is None


def test_mending_a_file_that_did_not_parse_changes_no_judge():
    broken = '{"version": "1" "scripts": {"test": "jest"}}'
    mended = broken.replace('"1"', '"1",')
    assert judge_of("package.json", broken, mended) is None
    assert judge_of("package.json", broken, mended.replace("jest", "true"))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("package.json", "[" * 100_000),
        ("pyproject.toml", "a = " + "[" * 100_000),
        ("pom.xml", '<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'),
        ("pom.xml", "<a>" * 2000 + "</a>" * 2000),
        ("pom.xml", b"<a>\xff</a>"),
        ("CMakeLists.txt", "if(A)\n"),
        ("build.gradle", "}\n"),
    ],
    ids=range(7),
)
def test_a_file_that_no_longer_parses_is_a_judge_as_a_whole(name, text):
    assert judge_of(name, "", text) == ChangedJudge(name, is_test=False)


def test_a_removed_xml_element_returns_to_its_own_parent():
    profile = "<profile><id>ci</id><properties><skipTests>no</skipTests></properties></profile>"
    old = f"<project><profiles>{profile}</profiles></project>"
    judge = judge_of("pom.xml", old, "<project><name>a</name></project>")
    root = ElementTree.fromstring(judge.without_change)
    assert root.findtext("profiles/profile[id='ci']/properties/skipTests") == "no"
    assert root.findtext("name") == "a"


def test_a_new_cmake_test_is_left_out_with_the_loop_that_builds_it():
    old = "add_library(calc a.c)\nforeach(t a)\n  add_executable(${t} tests/${t}.c)\nendforeach()\n"
    judge = judge_of("CMakeLists.txt", old, old.replace("a.c", "b.c").replace("t a", "t a b"))
    assert judge.without_change.decode() == old.replace("a.c", "b.c")


@pytest.mark.parametrize("name", ["CMakeLists.txt", "tests/CMakeLists.txt"])
def test_a_cmake_test_may_gain_a_source_file(name):
    old = "add_executable(test_calc test_calc.c)\n"
    assert judge_of(name, old, old.replace(".c", ".c ${CMAKE_SOURCE_DIR}/src/sum.c")) is None
    assert judge_of(name, old, old.replace(".c", ".c test_aaa.c"))


def test_vites_settings_judge_only_if_their_tests_changed():
    old = "export default defineConfig({\n  base: '/a',\n  test: {\n    bail: 1,\n  },\n})\n"
    name = "vite.config.ts"
    assert judge_of(name, old, old.replace("/a", "/b")) is None
    assert judge_of(name, old, old.replace("bail", "retry")) == ChangedJudge(name, is_test=False)


TABLES = st.dictionaries(
    st.sampled_from(["project", "tool.pytest", "tool.ruff.lint", "tool.hatch"]), st.integers(0, 2)
)


@settings(max_examples=40)
@given(TABLES, TABLES)
def test_each_toml_table_comes_from_the_right_version(old, new):
    def text(tables):
        return "#\n" + "".join(f"[{name}]\na = {value}\n" for name, value in tables.items())

    def part(tables, is_judging):
        judging = ("tool.pytest", "tool.ruff.lint")
        return {name: tables[name] for name in tables if (name in judging) == is_judging}

    judge = judge_of("pyproject.toml", text(old), text(new))
    assert (judge is None) == (part(old, True) == part(new, True))
    if judge:
        expected = text(part(new, False) | part(old, True))
        assert tomllib.loads(judge.without_change.decode()) == tomllib.loads(expected)


@settings(max_examples=150)
@given(
    st.sampled_from(list(FILES)), st.integers(0, 250), st.text("{}()[]<>\"'#/\\\n a", max_size=3)
)
def test_leaving_out_any_edit_gives_the_old_judging_part(name, position, insertion):
    old = version(name, "old1", "old2")
    new = version(name, "new1", "new2")
    judge = judge_of(name, old, new[:position] + insertion + new[position:])
    assert judge.without_change is None or judge_of(name, old, judge.without_change) is None
