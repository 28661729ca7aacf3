import os
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import call, need, say, wait_until
from synapse.config.keys import Keys
from synapse.config.process_env import ProcessEnv

SECRET = "stored-key-90817"


@pytest.fixture(autouse=True)
def _no_provider(synapse, model):
    synapse.forget_provider()
    model.script(say("Done."))


def sent_key(synapse, model):
    assert synapse.exec("go").exit_code == 0
    return model.requests[-1].headers.get("authorization", "").removeprefix("Bearer ")


def source(synapse):
    return synapse.json("provider", "show")["key_source"]


def test_without_a_keyring_a_key_goes_to_a_private_file_and_nowhere_else(synapse, model):
    ran = synapse.save("work", model.url, "--api-key-stdin", stdin=f"\ufeff{SECRET}\r\n")
    assert (source(synapse), sent_key(synapse, model)) == (".env", SECRET)
    assert stat.S_IMODE((synapse.data / ".env").stat().st_mode) == 0o600
    model.script(call("shell", command=f"cat {synapse.data}/.env"), say(f"It is {SECRET}."))
    shown = [ran, synapse.ok("exec", "go", "--yolo", "--jsonl", "-v")]
    shown += [synapse.ok("provider", command, "--json") for command in ("list", "show")]
    assert SECRET not in str(shown) + model.results[0]
    assert [name for name, text in synapse.stored().items() if SECRET in text] == [".env"]


def test_the_environment_comes_first(synapse, model):
    synapse.save("work", model.url, "--api-key", SECRET)
    synapse.env |= {"SYNAPSE_PROVIDER": "work", "SYNAPSE_API_KEY": "from-the-environment"}
    assert (source(synapse), sent_key(synapse, model)) == ("environment", "from-the-environment")


@pytest.mark.parametrize("change", ["set", "edit", "variable"])
def test_no_secret_follows_a_changed_url(synapse, model, other, change):
    synapse.save("work", model.url, "--api-key", SECRET, "--header", f"X-Token={SECRET}")
    config = synapse.data / "config.toml"
    if change == "set":
        assert "never follows" in synapse.save("work", other.url).stderr
        assert SECRET not in str(synapse.stored())
    elif change == "edit":
        config.write_text(config.read_text().replace(model.url, other.url))
    else:
        synapse.env |= {"SYNAPSE_PROVIDER": "work", "SYNAPSE_BASE_URL": other.url}
    assert synapse.exec("go").exit_code == (2 if change == "edit" else 0)
    assert SECRET not in str(other.requests)


def test_a_named_variable_does_not_follow_either(synapse, model, other):
    synapse.env["WORK_KEY"] = SECRET
    synapse.save("work", model.url, "--api-key-env", "WORK_KEY", "--header", "X-A=${WORK_KEY}")
    synapse.save("work", other.url)
    assert (sent_key(synapse, other), SECRET in str(other.requests)) == ("", False)


def test_the_shared_variable_is_not_sent_to_a_provider_picked_by_flag(synapse, model, other):
    synapse.save("spare", other.url)
    synapse.save("work", model.url)
    synapse.env["SYNAPSE_API_KEY"] = SECRET
    synapse.ok("exec", "go", "--provider", "spare")
    assert (SECRET in str(other.requests), sent_key(synapse, model)) == (False, SECRET)


def test_headers_are_sent_and_secret_ones_stay_out_of_the_config(synapse, model):
    synapse.env["TENANT"] = "acme-12345"
    headers = ["X-Team=a=b", "X-Tenant=id ${TENANT}", f"Helicone-Auth=Bearer {SECRET}"]
    synapse.save("work", model.url, *(f"--header={header}" for header in headers))
    synapse.ok("exec", "go")
    sent = [model.requests[0].headers[name] for name in ("x-team", "x-tenant", "helicone-auth")]
    assert sent == ["a=b", "id acme-12345", f"Bearer {SECRET}"]
    assert SECRET not in synapse.stored()["config.toml"] + synapse.ok("provider", "show").stdout
    left = synapse.json("provider", "set", "work", "--header=helicone-auth=", "--header=X-Team=")
    assert (list(left["headers"]), synapse.stored()[".env"]) == (["X-Tenant"], "")


def test_a_file_written_by_hand_is_read_and_kept(synapse, model, other):
    synapse.save("work", model.url, "--api-key-env", "WORK_KEY")
    own = f'# mine\r\n\r\nexport WORK_KEY = "{SECRET}" # note\r\n'
    (synapse.data / ".env").write_bytes(f"\ufeff{own}".encode())
    assert sent_key(synapse, model) == SECRET
    synapse.save("spare", other.url, "--api-key", "another-key-123")
    synapse.ok("provider", "remove", "spare")
    assert (synapse.data / ".env").read_bytes() == own.encode()


def test_a_file_that_cannot_be_parsed_stops_the_change(synapse, model):
    synapse.save("work", model.url)
    (synapse.data / ".env").write_text(f"A=1\nB='{SECRET}\n")
    before = synapse.stored()
    ran = synapse.run("provider", "set", "work", "-m", "new", "--api-key", "another-key-123")
    assert (ran.code, "line 2" in ran.stderr, SECRET in ran.stderr) == (2, True, False)
    assert synapse.stored() == before


def test_twenty_writers_keep_twenty_keys(synapse, model):
    flags = ("--base-url", model.url, "-m", "m", "--api-key")
    writers = synapse.start_together(
        ["provider", "set", f"p{n}", *flags, f"key-{n}"] for n in range(20)
    )
    assert [writer.wait() for writer in writers] == [0] * 20
    assert [row["key_source"] for row in synapse.json("provider", "list")] == [".env"] * 20


def test_any_printable_key_survives_the_file():
    @given(st.text(st.characters(min_codepoint=33, max_codepoint=126), min_size=1))
    def survives(key):
        with tempfile.TemporaryDirectory() as folder:
            keys = Keys(ProcessEnv({}, Path(folder), Path(folder), Path(folder)))
            keys.keyring_error = "is missing"
            keys.store({"A": key, "B": "b"})
            assert (keys.in_file("A"), keys.in_file("B")) == (key, "b")

    survives()


@pytest.fixture
def bus(synapse):
    """The address of a session bus, in a folder short enough for a socket."""
    with tempfile.TemporaryDirectory() as folder:
        del synapse.env["PYTHON_KEYRING_BACKEND"]
        need(os.uname().sysname == "Linux", "needs the Secret Service")
        synapse.env |= {"DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/bus"}
        synapse.env |= {"XDG_RUNTIME_DIR": folder}
        yield f"{folder}/bus"


@pytest.fixture
def secret_service(synapse, bus):
    """A real GNOME keyring on a bus of this test's own. Gives a way to call its methods."""
    programs = ("dbus-daemon", "dbus-send", "gnome-keyring-daemon")
    need(all(map(shutil.which, programs)), "GNOME Keyring is not installed")
    quiet = {"env": synapse.env, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}

    def send(destination, path, method, *arguments):
        command = ["dbus-send", "--session", "--print-reply", f"--dest={destination}", path, method]
        return subprocess.run([*command, *arguments], env=synapse.env, capture_output=True).stdout

    daemons = [
        subprocess.Popen(["dbus-daemon", "--session", f"--address=unix:path={bus}"], **quiet)
    ]
    try:
        names = ("org.freedesktop.DBus", "/", "org.freedesktop.DBus.ListNames")
        wait_until(lambda: send(*names))
        command = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
        daemons.append(subprocess.Popen(command, stdin=subprocess.PIPE, **quiet))
        daemons[-1].stdin.write(b"password")
        daemons[-1].stdin.close()
        wait_until(lambda: b"org.freedesktop.secrets" in send(*names))
        service = ("org.freedesktop.secrets", "/org/freedesktop/secrets")
        # Owning its name does not yet mean that it has made and unlocked its keyring.
        locked = ("string:org.freedesktop.Secret.Collection", "string:Locked")
        default = (service[0], f"{service[1]}/aliases/default")
        wait_until(
            lambda: b"false" in send(*default, "org.freedesktop.DBus.Properties.Get", *locked)
        )
        yield lambda method, *rest: send(
            *service, f"org.freedesktop.Secret.Service.{method}", *rest
        )
    finally:
        for daemon in reversed(daemons):
            daemon.kill()
            daemon.wait()


def test_a_round_trip_through_a_real_keyring(synapse, model, secret_service):
    ours = ("SearchItems", "dict:string:string:service,synapse")
    synapse.save("work", model.url, "--api-key", SECRET)
    assert (source(synapse), sent_key(synapse, model)) == ("keyring", SECRET)
    assert SECRET not in str(synapse.stored())
    assert b"/collection/login/" in secret_service(*ours)
    synapse.ok("provider", "remove", "work")
    assert b"/collection/login/" not in secret_service(*ours)


def test_a_locked_keyring_stops_no_job_that_has_another_way(synapse, model, secret_service):
    synapse.env["CI"] = "true"
    synapse.save("work", model.url, "--api-key", SECRET)
    secret_service("Lock", "array:objpath:/org/freedesktop/secrets/collection/login")
    result = synapse.exec("go")
    assert (result.exit_code, "keyring" in result.error["message"]) == (2, True)
    synapse.env["SYNAPSE_API_KEY"] = "from-the-environment"
    assert sent_key(synapse, model) == "from-the-environment"
    del synapse.env["SYNAPSE_API_KEY"]
    synapse.save("work", model.url, "--api-key", "a-newer-key-123")
    assert (source(synapse), sent_key(synapse, model)) == (".env", "a-newer-key-123")


def test_a_key_replaced_while_the_keyring_was_away_does_not_come_back(
    synapse, model, secret_service
):
    synapse.save("work", model.url, "--api-key", SECRET)
    synapse.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    synapse.save("work", model.url, "--api-key", "a-newer-key-123")
    del synapse.env["PYTHON_KEYRING_BACKEND"]
    assert sent_key(synapse, model) == "a-newer-key-123"


def test_a_keyring_that_never_answers_is_left_behind(synapse, model, bus):
    with socket.socket(socket.AF_UNIX) as silent:
        silent.bind(bus)
        silent.listen()
        synapse.save("work", model.url, "--api-key", SECRET)
        assert (source(synapse), sent_key(synapse, model)) == (".env", SECRET)


def test_the_general_key_never_displaces_a_saved_providers_own(synapse, model):
    synapse.save("work", model.url, "--api-key", SECRET)
    synapse.env["SYNAPSE_API_KEY"] = "for-another-endpoint"
    synapse.play(mode="ask")
    assert model.requests[0].headers["authorization"] == f"Bearer {SECRET}"


@pytest.mark.parametrize("flags", [["--api-key", SECRET], ["--api-key-env", "OWN_KEY"]])
def test_a_presets_variable_does_not_move_a_saved_secret(synapse, model, other, flags):
    synapse.env |= {"OPENAI_BASE_URL": model.url, "OWN_KEY": SECRET}
    synapse.ok("provider", "set", "openai", *flags)
    synapse.env["OPENAI_BASE_URL"] = other.url
    model.script(say("Done."))
    assert (synapse.exec("go").exit_code, other.requests) == (0, [])
    del synapse.env["OPENAI_BASE_URL"]
    synapse.ok("provider", "remove", "openai")
    assert SECRET not in str(synapse.stored())


@pytest.mark.parametrize("flag", ["--api-key-stdin", "--api-key-env"])
def test_a_key_in_the_wrong_place_is_not_repeated(synapse, model, flag):
    key = "fa1b2c3d" * 4
    ran = synapse.run("provider", "set", "a", "--base-url", model.url, "-m", "a", flag, key)
    assert (ran.code, key in ran.stdout + ran.stderr) == (2, False)
