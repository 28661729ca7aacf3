import base64
import http.client
import json
import signal
import sqlite3
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import InvalidStatus

from harness import alive, call, marker, once, say, wait_until
from harness.calc import FIX, SKIP, UNITTEST, commit_project, work
from harness.gateway import Refused, Served

NEVER = once(lambda: False, None)


def test_the_door(synapse):
    served = Served(synapse, "--allow-origin", "https://ours.example")
    health = http.client.HTTPConnection(urlsplit(served.about["health"]).netloc)
    health.request("GET", "/health")
    assert json.load(health.getresponse())["status"] == "ok"
    for options in (
        {"token": ""},
        {"token": "wrong"},
        {"origin": "https://theirs.example"},
        {"origin": "null"},
    ):
        with pytest.raises(InvalidStatus, match="403"):
            served.connect(**options)
    browser = {
        "origin": "https://ours.example",
        "subprotocols": ["synapse", f"bearer.{served.token}"],
    }
    assert served.connect("", **browser)("session.list") == {"sessions": []}
    assert synapse.json("serve", "--port", "0")["error"]["kind"] == "busy"


def test_what_is_not_json_rpc_gets_its_error_and_the_connection_lasts(synapse):
    socket = Served(synapse).connect().socket
    request = {"jsonrpc": "2.0", "id": 1, "method": "session.list"}
    cases = [
        {},
        [],
        request | {"method": "no"},
        request | {"params": {"limit": 0}},
        request | {"params": []},
    ]
    codes = []
    for text in ("{", b"\xff", *map(json.dumps, cases)):
        socket.send(text)
        codes.append(json.loads(socket.recv())["error"]["code"])
    assert codes == [-32700, -32700, -32600, -32600, -32601, -32602, -32602]
    socket.send(json.dumps([request, {"jsonrpc": "2.0", "method": "session.list"}]))
    assert [answer["id"] for answer in json.loads(socket.recv())] == [1]


def test_a_queue_runs_in_order_and_a_client_that_returns_misses_nothing(synapse, model):
    model.script(say("Done."))
    served = Served(synapse)
    session = (first := served.connect()).session()
    tasks = [first.submit(session, f"job {n}") for n in range(3)]
    first.results(1)
    first.socket.close()
    (second := served.connect())(
        "session.subscribe", session_id=session, after=first.events[-1]["seq"]
    )
    second.events = first.events
    assert [(r["task_id"], r["state"]) for r in second.results(3)] == [
        (t, "completed") for t in tasks
    ]
    assert [event["seq"] for event in second.events] == list(range(1, len(second.events) + 1))
    assert all(f"job {n}".encode() in model.requests[2].raw for n in range(3))
    pages = [{"next": 0}]
    while pages[-1]["next"] is not None:
        pages.append(
            second("session.history", session_id=session, after=pages[-1]["next"], limit=4)
        )
    assert [event for page in pages[1:] for event in page["events"]] == second.events


@pytest.mark.parametrize("count", [10, pytest.param(100, marks=pytest.mark.exhaustive)])
def test_many_sessions_run_at_once_and_a_kill_loses_no_task(synapse, model, count):
    model.script(NEVER)
    client = (served := Served(synapse)).connect()
    sessions = [client.session() for _ in range(count)]
    work = [(session, n) for n in "ab" for session in sessions]
    tasks = [client.submit(session, f"job {n}", submission_id=n) for session, n in work]
    wait_until(lambda: len(model.requests) == count)
    served.process.kill()
    served.process.wait()
    model.script(say("Done."))
    client = Served(synapse).connect()
    assert [client.submit(session, f"job {n}", submission_id=n) for session, n in work] == tasks
    for session in sessions:
        client("session.subscribe", session_id=session)
    assert sorted((r["task_id"], r["state"]) for r in client.results(2 * count)) == sorted(
        (t, "completed") for t in tasks
    )
    assert len(model.requests) == 3 * count
    assert [each["queue"] for each in client("session.list")["sessions"]] == [[]] * count
    synapse.ok("audit", "verify")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_task_goes_on_after_a_restart_with_no_call_made_twice(synapse, model, repo, number):
    model.script(call("shell", command=f"echo >> count; sleep {(nap := marker())}"), say("Done."))
    client = (served := Served(synapse, "--yolo")).connect()
    task = client.submit(session := client.session(), "go")
    wait_until(lambda: (repo / "count").exists())
    client("task.steer", task_id=task, text="In green.")
    served.process.send_signal(number)
    assert served.process.wait() == (0 if number == signal.SIGTERM else -9)
    wait_until(lambda: not alive(nap))
    (client := Served(synapse, "--yolo").connect())("session.subscribe", session_id=session)
    assert (client.results(1)[0]["state"], (repo / "count").read_text()) == ("completed", "\n")
    assert model.requests[-1].raw.count(b"In green.") == 1


def test_a_task_that_ended_just_before_a_kill_is_not_run_again(synapse, model):
    model.script(say("Done."))
    client = (served := Served(synapse)).connect()
    task = client.submit(client.session(), "go")
    client.results(1)
    served.process.kill()
    served.process.wait()
    with sqlite3.connect(next(synapse.data.rglob("journal.db"))) as database:
        database.execute("UPDATE tasks SET state = 'running', result = NULL")
    client = Served(synapse).connect()
    wait_until(lambda: client("task.get", task_id=task)["state"] == "completed")
    assert len(model.requests) == 1


def test_steering_during_the_last_reply_is_still_heard(synapse, model):
    steered = []
    model.script(once(lambda: steered, say("Red.")), say("Green."))
    client = Served(synapse).connect()
    task = client.submit(client.session(), "pick")
    wait_until(lambda: model.requests)
    steered.append(client("task.steer", task_id=task, text="Not red."))
    assert (client.results(1)[0]["answer"], "Not red." in model.requests[1].last_message) == (
        "Green.",
        True,
    )
    with pytest.raises(Refused, match="finished"):
        client("task.steer", task_id=task, text="Late.")


def test_cancelling_gives_each_task_one_final_state(synapse, model):
    model.script(NEVER, say("Done."))
    client = Served(synapse).connect()
    session = client.session()
    running, queued, last = (client.submit(session, f"job {n}") for n in range(3))
    wait_until(lambda: model.requests)
    for task in (queued, running, running, queued):
        client("task.cancel", task_id=task)
    client.results(3)
    assert client("task.cancel", task_id=last)["state"] == "completed"
    events = client("session.history", session_id=session)["events"]
    ends = [(event["task_id"], event["state"]) for event in events if event["type"] == "result"]
    assert ends == [(queued, "cancelled"), (running, "cancelled"), (last, "completed")]


def test_an_image_is_an_asset_and_never_a_path(synapse, model, png):
    model.script(say("A dot."))
    client = Served(synapse).connect()
    session = client.session()
    client.submit(session, "look", assets=[client("asset.upload", data=png)["asset_id"]])
    assert (client.results(1)[0]["answer"], png.encode() in model.requests[0].raw) == (
        "A dot.",
        True,
    )
    with pytest.raises(Refused, match="no_asset"):
        client.submit(session, "look", assets=["shot.png"])
    for data in (b"text", base64.b64decode(png) + bytes(20 * 2**20)):
        with pytest.raises(Refused, match="input"):
            client("asset.upload", data=base64.b64encode(data).decode())


def test_a_client_cannot_exceed_the_gateways_authority(synapse, model, repo, tmp_path):
    model.script(say("Elsewhere."), call("write_file", path="made", content=""), say("Done."))
    (tmp_path / "elsewhere").mkdir()
    theirs = synapse.exec("go", "-C", tmp_path / "elsewhere").session_id
    client = Served(synapse, "--max-turns", "5").connect()
    session = client.session()
    cases = {"-32602": {"permission_mode": "full-access"}, "denied": {"checks": ["touch made"]}}
    for kind, more in cases.items():
        with pytest.raises(Refused, match=kind):
            client.submit(session, "go", **more)
    for method, kind in (("session.resume", "no_session"), ("session.create", "exists")):
        with pytest.raises(Refused, match=kind):
            client(method, session_id=theirs)
    synapse.ok("permissions", "set", "full-access")
    client.submit(session, "go", max_turns=50, submission_id="once")
    assert (client.results(1)[0]["status"], (repo / "made").exists()) == ("blocked", False)
    assert "Limits: 5 turns" in model.requests[1].last_message
    with pytest.raises(Refused, match="conflict"):
        client.submit(session, "another", submission_id="once")


def test_a_session_of_exec_is_resumed_and_a_dry_run_gives_its_patch(
    synapse, model, repo, bubblewrap
):
    model.script(say("Hello."), call("write_file", path="made", content="new\n"), say("Done."))
    session = synapse.exec("greet").session_id
    client = Served(synapse, "--permission-mode", "auto").connect()
    for method in ("session.resume", "session.subscribe"):
        client(method, session_id=session)
    task = client.submit(session, "go", dry_run=True)
    client.results(1)
    assert b"+new" in base64.b64decode(client("task.patch", task_id=task)["data"])
    assert (b"Hello." in model.requests[1].raw, (repo / "made").exists()) == (True, False)


def test_a_read_only_task_stays_so_across_a_restart(synapse, model, repo):
    model.script(NEVER, call("write_file", path="made", content=""), say("Done."))
    client = (served := Served(synapse, "--yolo", "--deny", "shell")).connect()
    client.submit(session := client.session(), "go", read_only=True)
    wait_until(lambda: model.requests)
    served.process.terminate()
    served.process.wait()
    (client := Served(synapse, "--yolo").connect())("session.subscribe", session_id=session)
    assert (len(client.results(1)[0]["denials"]), (repo / "made").exists()) == (1, False)


def test_an_odd_task_or_a_busy_session_costs_no_other_task(synapse, model):
    model.script(NEVER, say("1"))
    holder = synapse.start("exec", "hold", "--session-id", "s")
    wait_until(lambda: model.requests)
    client = Served(synapse).connect()
    for method in ("session.resume", "session.subscribe"):
        client(method, session_id="s")
    tasks = [
        client.submit("s", "go", output_schema={"title": "\ud83d"}),
        client.submit("s", "again"),
    ]
    assert client("task.get", task_id=tasks[0])["state"] == "queued"
    holder.terminate()
    assert [result["state"] for result in client.results(2)] == ["completed"] * 2


@pytest.mark.slow
@pytest.mark.parametrize("has_log", [True, False], ids=["during", "between"])
def test_attempts_go_on_after_a_kill_and_are_applied_once(
    synapse, model, repo, bubblewrap, has_log
):
    def kill(served):
        served.process.kill()
        served.process.wait()

    commit_project(repo)
    flags = ["--permission-mode", "auto", "--check-rounds", "0", "--escalate", "larger"]
    flags += ["--hidden-check", "true held-out"]
    model.script(*work(SKIP), NEVER, *work(FIX))
    client = (served := Served(synapse, *flags)).connect()
    task = client.submit(session := client.session(), "fix it", checks=[UNITTEST])
    wait_until(lambda: len(model.requests) == 3)
    kill(served)
    [second] = [path for path in synapse.data.glob("sessions/*.jsonl") if path.stem != session]
    if not has_log:
        second.unlink()

    client = (served := Served(synapse, *flags)).connect()
    client("session.subscribe", session_id=session)
    [result] = client.results(1)
    first, last = result["attempts"]
    assert (result["verified"], result["session_id"], result["turns"]) == (True, session, 4)
    assert (first["status"], last["model"]) == ("unverified", "larger")
    assert (last["session_id"] == second.stem) == has_log
    assert b"fix it" in model.requests[-1].raw
    assert b"unittest.skip" not in model.requests[-1].raw
    assert "a + b" in (repo / "calc.py").read_text()

    kill(served)
    with sqlite3.connect(next(synapse.data.rglob("journal.db"))) as database:
        assert "held-out" not in "".join(database.iterdump())
        database.execute("UPDATE tasks SET state = 'running', result = NULL")
    client = Served(synapse, *flags).connect()
    wait_until(lambda: client("task.get", task_id=task)["state"] == "completed")
    assert client("task.get", task_id=task)["result"]["attempts"] == result["attempts"]
    assert len(model.requests) == 5


def test_a_client_can_make_a_proof_stronger_and_never_weaker(synapse, model, repo, bubblewrap):
    commit_project(repo)
    model.script(*work(FIX))
    flags = ["--permission-mode", "auto", "--check-rounds", "0", "--setup", "true"]
    client = Served(synapse, *flags).connect()
    session = client.session()
    for weaker in ({"setup": ["false"]}, {"may_edit": ["tests"]}):
        with pytest.raises(Refused, match="denied"):
            client.submit(session, "fix", checks=[UNITTEST], **weaker)
    client.submit(session, "fix", checks=[UNITTEST], strict=False, prove=True)
    assert client.results(1)[0]["doubts"][0]["kind"] == "not_proved"
