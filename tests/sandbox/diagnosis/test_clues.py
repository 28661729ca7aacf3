import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from synapse.sandbox.diagnosis.clues import Clue, find_clues
from synapse.sandbox.diagnosis.table import load_table

SPACED = Clue("missing_path", "/opt/my проект/x")
MISSING = Clue("missing_path", "/opt/x")
LOCKED = Clue("read_only_path", "/opt/x")
PROGRAM = Clue("missing_program", "mvn")
VARIABLE = Clue("variable", "DB_URL")
NAME = Clue("connection", "db.test")
LOCAL = Clue("connection", "localhost", 5999)

OUTPUTS = [
    ("cat: '/opt/my проект/x': No such file or directory", SPACED),
    ("bash: line 1: /opt/my проект/x: No such file or directory", SPACED),
    ("FileNotFoundError: [Errno 2] No such file or directory: '/opt/my проект/x'", SPACED),
    ("java.io.FileNotFoundException: /opt/my проект/x (No such file or directory)", SPACED),
    ("ls: cannot access '/opt/x': No such file or directory", MISSING),
    ("sh: 1: /opt/x: not found", MISSING),
    ("sh: 1: .: cannot open /opt/x: No such file", MISSING),
    ("/usr/bin/python3: can't open file '/opt/x': [Errno 2] No such file or directory", MISSING),
    ("ENOENT: no such file or directory, open '/opt/x'", MISSING),
    ("open /opt/x: no such file or directory", MISSING),
    ("browserType.launch: Executable doesn't exist at /opt/x", MISSING),
    ("mkdir: cannot create directory \u2018/opt/x\u2019: Read-only file system", LOCKED),
    ("OSError: [Errno 30] Read-only file system: '/opt/x'", LOCKED),
    ("EROFS: read-only file system, mkdir '/opt/x'", LOCKED),
    ("failed to create directory `/opt/x`\n\n  Read-only file system (os error 30)", LOCKED),
    ("bash: line 1: mvn: command not found", PROGRAM),
    ("sh: 1: mvn: not found", PROGRAM),
    ("env: \u2018mvn\u2019: No such file or directory", PROGRAM),
    ("make[1]: mvn: No such file or directory", PROGRAM),
    ('exec: "mvn": executable file not found in $PATH', PROGRAM),
    ("bash: line 1: DB_URL: unbound variable", VARIABLE),
    ("sh: 1: DB_URL: parameter not set", VARIABLE),
    ("File \"<frozen os>\", line 679, in __getitem__\nKeyError: 'DB_URL'", VARIABLE),
    ("error: environment variable `DB_URL` not defined at compile time", VARIABLE),
    ("curl: (6) Could not resolve host: db.test", NAME),
    ("getaddrinfo EAI_AGAIN db.test", NAME),
    ("UnknownHostException: db.test: Temporary failure in name resolution", NAME),
    ("curl: (7) Failed to connect to localhost port 5999 after 0 ms", LOCAL),
    ("bash: line 5: /dev/tcp/localhost/5999: Connection refused", LOCAL),
    ('connection to server at "localhost" (::1), port 5999 failed: Connection refused', LOCAL),
    (
        'socket.create_connection(("localhost", 5999))\nConnectionRefusedError: Connection refused',
        LOCAL,
    ),
    ("connect ECONNREFUSED ::1:5999", Clue("connection", "::1", 5999)),
    ("socket.gaierror: [Errno -3] Temporary failure in name resolution", Clue("no_route")),
]


def test_each_wording_names_what_was_lacking_whatever_the_line_ends():
    for output, clue in OUTPUTS:
        for text in (output, f"\ufeffstart\r\n\r\n{output}\r\n"):
            found = [each for each in find_clues("", text) if each.kind == clue.kind]
            assert found == [clue], text


@pytest.mark.parametrize(
    "output",
    [
        "E   KeyError: 'USER_ID'\n1 failed in 0.1s",
        "AssertionError: assert 404 == 200\nvalue is not set",
        "ModuleNotFoundError: No module named 'yaml'",
        "connect ECONNREFUSED 127.0.0.1:99999",
        "Could not resolve host: -;",
    ],
)
def test_an_ordinary_failure_has_no_clue(output):
    assert find_clues("pytest", output) == []


WORDS = [part for row in load_table().rows for text in row.wordings for part in text.split("{")]
PIECES = st.sampled_from([word.rpartition("}")[2] for word in WORDS]) | st.text(max_size=5)


@settings(max_examples=40)
@given(st.lists(PIECES, max_size=12))
def test_any_output_gives_only_short_printable_clues(pieces):
    for clue in find_clues("", "".join(pieces)):
        assert clue.subject.isprintable()
        assert len(clue.subject) <= 301
