"""A model behind the OpenAI protocol."""

import json

import lane
import pytest
from lane import DONE, SAFE, UNSAFE, called, model, said

KEY = "made-up-" + "key"


def run(project, server, *options):
    return lane.run(project, "--healer-url", server.url, "--model", "m", *options, env={"GUARDCORE_API_KEY": KEY})


def test_with_tools(project):
    turns = [
        called("probe", code="row"),
        called("submit", heal=UNSAFE),
        called("check", heal=SAFE),
        called("submit", heal=SAFE),
    ]
    with model(*turns) as server:
        done = run(project, server)
    assert (done.returncode, done.stdout, done.stderr) == (0, DONE, "")
    assert set(server.seen) == {("/v1/chat/completions", f"Bearer {KEY}")}
    last = server.requests[-1]
    assert {each["function"]["name"] for each in last["tools"]} == {
        "read",
        "search",
        "probe",
        "check",
        "submit",
        "give_up",
    }
    assert [each["role"] for each in last["messages"]] == ["system", "user", *["assistant", "tool"] * 3]
    call, probed, _, refused = last["messages"][2:6]
    assert (probed["tool_call_id"], probed["content"]) == (call["tool_calls"][0]["id"], "{'amount': '2,5'}")
    assert "`ops.delete`" in refused["content"]
    assert lane.events(project, "crash")[0]["tokens"] == 40


@pytest.mark.parametrize("options", [["--one-shot"], []])
def test_heals_as_text(project, options):
    retry = "<think>A comma.</think>Try this:\n```python\nrow['amount'] = '2.5'\n# then: retry\n```"
    with model(said(UNSAFE), said(retry)) as server:
        assert run(project, server, *options).stdout == DONE
    assert ("tools" in server.requests[0]) == (not options)
    assert "`ops.delete`" in server.requests[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    "first",
    [
        (429, {"error": {"message": "slow down"}}, ("Retry-After", "0.1")),
        (500, b"<html>"),
        (200, {"error": {"message": "overloaded"}}),
        (200, {"choices": []}),
        lambda handler: handler.wfile.write(b'HTTP/1.1 200 OK\r\nContent-Length: 900\r\n\r\n{"choices": ['),
        lambda handler: None,
        said("amount = 2", "length"),
        said(None),
        said("I think that the amount is wrong."),
        called("submit", raw='{"heal": "amount = 2'),
        called("shell", command="ls"),
    ],
)
def test_a_passing_fault(project, first):
    with model(first, called("submit", heal=SAFE)) as server:
        assert run(project, server).stdout == DONE
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("answer", "requests", "why"),
    [
        ((401, {"error": {"message": f"wrong key {KEY}"}}), 1, "answered 401: wrong key <redacted>"),
        ((400, {"error": "no tools"}), 1, "answered 400: no tools"),
        ((302, b"", ("Location", "/elsewhere")), 1, "answered 302"),
        ((429, {"error": {"message": "pay", "code": "insufficient_quota"}}), 1, "answered 429: pay"),
        ((429, {}, ("Retry-After", "3600")), 1, "no time is left to try again"),
        ((500, b"down", ("Retry-After", "0")), 4, "answered 500: down (4 tries)"),
        ((200, {"error": {"message": "busy"}}, ("Retry-After", "0")), 4, "200 with no completion: busy"),
        (called("give_up", reason="unsure"), 1, "gave up: unsure"),
    ],
)
def test_a_lasting_fault(project, answer, requests, why):
    with model(answer) as server:
        done = run(project, server)
    assert (done.returncode, len(server.requests)) == (1, requests)
    assert why in done.stderr
    assert done.stderr.endswith(project.traceback())
    assert KEY not in json.dumps(project.ledger())


def test_an_answer_that_trickles_for_ever(project):
    def trickle(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while not handler.server.over.wait(0.1):
            handler.wfile.write(b" ")

    lane.limit(project, "deadline = 3")
    with model(trickle) as server:
        done = run(project, server)
    assert done.stderr == "guardcore: no heal came within the deadline of 3 seconds\n" + project.traceback()


@pytest.mark.parametrize("mode", ["guarded", "traced"])
def test_in_a_scope_the_call_to_the_healer_is_no_protected_operation(project, mode):
    project.write(
        "work.py", "def first():\n    a = {}['a']\n    return a\ndef second(a):\n    b = [][a]\n    return b\n"
    )
    with model(said("a = 1"), said("b = a + 1")) as server:
        project.write(
            "main.py",
            f"""
            import work
            from guardcore import guard, healers
            with guard.healing(healers.openai({server.url!r}, "m"), mode={mode!r}):
                print(work.second(work.first()))
            """,
        )
        done = project.python("main.py")
    assert (done.stdout, done.stderr) == ("2\n", "")
