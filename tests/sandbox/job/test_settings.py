"""A settings file comes in with its mirror, and without its credentials."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synapse.config.ecosystems import all_ecosystems
from synapse.sandbox.job.settings import clean, read_cleaned

KINDS = {row.name: row.settings[0] for row in all_ecosystems() if row.settings}
CASES = {
    "npm": (
        "; a\nregistry = https://me:canary@m.test/\n@a:registry=https://a.test/\n"
        "//m.test/:_authToken=canary\n_auth=canary\n",
        "registry=https://m.test/\n@a:registry=https://a.test/\n",
    ),
    "pip": (
        "[global]\nproxy = canary\nextra_index_url =\n  https://canary@a.test\n  https://b.test\n",
        "[global]\nextra-index-url = \n    https://a.test\n    https://b.test\n",
    ),
    "uv": (
        "offline = true\npublish-token = 'canary'\n[pip]\nindex-url = 'https://a:canary@m.test'\n",
        'offline = true\n\n[pip]\nindex-url = "https://m.test"\n',
    ),
    "Cargo": (
        "[registries.a]\nindex = 'sparse+https://m.test/'\ntoken = 'canary'\n[env]\nA = 'canary'\n"
        "[alias]\npush = ['publish', '--token', 'canary']\n",
        '[registries.a]\nindex = "sparse+https://m.test/"\n',
    ),
    "Go": (
        "GOPROXY=https://a:canary@m.test,direct\nGOAUTH=canary\n",
        "GOPROXY=https://m.test,direct\n",
    ),
    "Poetry": (
        "[virtualenvs]\nin-project = true\n[http-basic.a]\npassword = 'canary'\n",
        "[virtualenvs]\nin-project = true\n",
    ),
    "Yarn": (
        "npmRegistryServer: https://m.test\nnpmAuthToken: canary\n",
        "npmRegistryServer: https://m.test\n",
    ),
    "Gradle": (
        "org.gradle.jvmargs=-Dproxy.password=canary\nrepoKey=canary\norg.gradle.parallel=true\n",
        "org.gradle.parallel=true\n",
    ),
    "Maven": (
        '<?xml version="1.0" encoding="UTF-8"?>\n<settings xmlns="urn:a" a="canary"><!-- canary -->'
        "<servers><server><id>m</id><password>canary</password></server></servers>\n"
        "<mirrors><mirror><id>m</id><url>https://a:canary@m.test</url></mirror></mirrors></settings>",
        "<settings><mirrors><mirror><id>m</id><url>https://m.test</url></mirror></mirrors></settings>\n",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_only_allowed_keys_are_left_however_the_file_is_saved(tmp_path, name):
    text, expected = CASES[name]
    windows = "\ufeff" + text.replace("\n", "\r\n\r\n" if name != "pip" else "\r\n")
    for data in (text.encode(), windows.encode()):
        (tmp_path / "file").write_bytes(data)
        assert read_cleaned(tmp_path / "file", KINDS[name], []).text == expected


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Maven", "<settings><servers><server><id>a</id></server></servers></settings>"),
        ("Maven", "<!DOCTYPE a [<!ENTITY b 'true'>]><a><offline>&b;</offline></a>"),
        ("Maven", "<a>" * 5000 + "</a>" * 5000),
        ("Yarn", "a: &a [b]\nunsafeHttpWhitelist: *a\n"),
        ("uv", "offline = " + "[" * 5000),
        ("pip", "index-url = no section"),
        ("npm", "registry=https://m.test/known-secret/"),
    ],
    ids=lambda text: text[:20],
)
def test_nothing_is_left_of_a_file_with_nothing_safe_in_it(name, text):
    assert clean(text, KINDS[name], ["known-secret"]).text == ""


@settings(max_examples=100)
@given(st.sampled_from(list(CASES)), st.integers(0, 300), st.integers(0, 20))
def test_a_file_with_a_part_missing_never_crashes_or_gives_a_known_secret(name, start, length):
    text = CASES[name][0].replace("canary", "known-secret")
    cleaned = clean(text[:start] + text[start + length :], KINDS[name], ["known-secret"])
    assert "known-secret" not in cleaned.text
