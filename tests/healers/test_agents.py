"""Real clients: the MCP SDK's, and mini-swe-agent."""

import asyncio
import json
import os
import shlex
import socket
import sys
import time

import lane
import mcp
import pytest
from lane import DONE, GUARDCORE, SAFE, UNSAFE


def talk(project, conversation):
    async def main():
        server = mcp.StdioServerParameters(command=GUARDCORE, args=["mcp", "--folder", str(project.folder)])
        async with mcp.Client(server) as client:

            async def call(name, **arguments):
                result = await client.call_tool(name, arguments)
                return "error: " * result.is_error + result.content[0].text

            return await conversation(client, call)

    return asyncio.run(main())


def test_an_attached_agent(project):
    project = type(project)(project.folder / ("deep" * 30))

    async def conversation(client, call):
        names = [tool.name for tool in (await client.list_tools()).tools]
        assert names == ["crash", "read", "search", "probe", "check", "submit", "give_up"]
        assert "is paused" in await call("crash", wait=0)
        assert await call("submit", heal=SAFE) == "error: Call `crash` first."
        with lane.started(project, "--healer-mcp") as process:
            assert "- folder: reaches `ops.delete`" in await call("crash", wait=60)
            (path,) = (project.folder / ".guardcore/paused").iterdir()
            assert [each.stat().st_mode & 0o777 for each in (path.parent, path)] == [0o700, 0o600]
            assert await call("probe", code="folder") == "'tmp'"
            assert await call("read") == "error: `read` needs 'path': string"
            assert "Attempts left: 2" in await call("submit", heal=UNSAFE)
            assert await call("submit", heal=SAFE) == "The heal has run, and the program goes on."
            assert process.communicate(timeout=60) == (DONE, "")
        assert "no longer paused" in await call("submit", heal=SAFE)
        assert not path.exists()

    talk(project, conversation)


def test_a_late_heal_does_not_run_at_the_next_crash(project):
    async def conversation(client, call):
        with lane.started(project, "--healer-mcp", job="a = {}['a']\nb = [][0]\nprint(a, b)\n") as process:
            assert "KeyError" in await call("crash", wait=60)
            await call("submit", heal="a = 1")
            assert (await call("submit", heal="b = 1")).startswith("error: ")
            assert "IndexError" in await call("crash", wait=60)
            await call("submit", heal="b = 2")
            assert process.communicate(timeout=60)[0] == "1 2\n"

    talk(project, conversation)


def test_a_killed_program_leaves_no_crash_behind(project):
    async def conversation(client, call):
        with lane.started(project, "--healer-mcp"):
            assert "ValueError" in await call("crash", wait=60)
        assert "is paused" in await call("crash", wait=0)

    talk(project, conversation)
    assert list((project.folder / ".guardcore/paused").iterdir()) == []


def test_a_folder_that_others_can_enter_is_not_used(project):
    (project.folder / ".guardcore/paused").mkdir(parents=True)
    (project.folder / ".guardcore/paused").chmod(0o755)
    done = lane.run(project, "--healer-mcp")
    assert done.returncode == 1
    assert "only its owner" in done.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can connect as another user")
def test_another_user_gets_no_answer(project):
    folder = project.folder / ".guardcore/paused"

    def answer(user):
        with socket.socket(socket.AF_UNIX) as peer:
            handle = os.open(path, os.O_PATH)
            os.seteuid(user)
            try:
                peer.connect(f"/proc/self/fd/{handle}")
                peer.sendall(b'{"action": "crash"}\n')
                return peer.recv(9)
            except ConnectionError:
                return b""
            finally:
                os.seteuid(0)
                os.close(handle)

    with lane.started(project, "--healer-mcp"):
        for _ in range(1200):
            if path := next(folder.glob("[!.]*"), None):
                break
            time.sleep(0.05)
        path.chmod(0o666)
        assert (answer(65534), answer(0)) == (b"", b'{"text": ')


def test_the_server_answers_bad_messages(project):
    lines = [
        "{",
        "[]",
        '{"method": "notifications/initialized"}',
        '{"id": 1, "method": "x"}',
        '{"id": 2, "method": "tools/call"}',
        '{"id": 3, "method": "ping"}',
    ]
    replies = map(json.loads, project.command("mcp", input="\n".join(lines)).stdout.splitlines())
    assert [each.get("error", {}).get("code") for each in replies] == [-32700, -32600, -32601, -32602, None]


def test_an_agent_that_is_started_at_the_crash(project):
    agent = project.write(
        ".lane/agent.py",
        f"""
        import asyncio, re, sys, mcp
        async def main(crash):
            async with mcp.Client(mcp.StdioServerParameters(command={GUARDCORE!r}, args=["mcp"])) as client:
                for heal in {[UNSAFE, SAFE]!r}:
                    await client.call_tool("submit", {{"crash": crash, "heal": heal}})
        asyncio.run(main(re.search('crash="(.*?)"', sys.stdin.read())[1]))
        """,
    )
    done = lane.run(project, "--healer-agent", shlex.join([sys.executable, str(agent)]))
    assert (done.stdout, done.stderr) == (DONE, "")
    assert [each["action"] for each in lane.events(project, "heal")] == ["refused", "runs"]


def test_an_agent_that_ends_without_a_heal(project):
    done = lane.run(project, "--healer-agent", "true")
    assert done.stderr == "guardcore: the agent ended without a heal that passed\n" + project.traceback()


@pytest.fixture
def mini(tmp_path_factory):
    return {"MSWEA_SILENT_STARTUP": "1", "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path_factory.mktemp("mini"))}


def test_mini_swe_agent_with_a_scripted_model(project, mini):
    commands = [
        "ls",
        "read main.py 3",
        "probe 'row[\"amount\"]'",
        f"submit <<'EOF'\n{UNSAFE}\nEOF",
        "submit --retry row['amount'] = '2.5'",
    ]
    project.write(
        ".lane/agent.py",
        f"""
        import pathlib
        from guardcore import healers
        from minisweagent.models.test_models import DeterministicModel, make_output
        model = DeterministicModel(outputs=[make_output("", [{{"command": each}}]) for each in {commands!r}])
        heal = healers.mini_swe_agent(model, cost_limit=0, output_path=pathlib.Path(".trajectory"))
        """,
    )
    done = lane.run(project, "--healer", ".lane/agent.py:heal", env=mini)
    assert (done.stdout, done.stderr) == (DONE, "")
    seen = [each["content"] for each in json.loads((project.folder / ".trajectory").read_text())["messages"]]
    for message, part in zip(
        seen[3::2], ["There is no shell", "3     amount", "'2,5'", "<returncode>77"], strict=False
    ):
        assert part in message
    assert len(seen) == 12


def test_mini_swe_agent_with_its_own_client(project, mini):
    turns = [lane.called("bash", command=f"submit {heal}") for heal in (UNSAFE, SAFE)]
    with lane.model(*turns) as server:
        project.write(
            ".lane/agent.py",
            f"""
            from guardcore import healers
            from minisweagent.models.litellm_model import LitellmModel
            address = {{"api_base": {server.url!r}, "api_key": "none"}}
            model = LitellmModel(model_name="openai/m", model_kwargs=address, cost_tracking="ignore_errors")
            heal = healers.mini_swe_agent(model)
            """,
        )
        done = lane.run(project, "--healer", ".lane/agent.py:heal", env=mini | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"})
    assert done.stdout.endswith(DONE), done.stderr
    assert "`ops.delete`" in server.requests[1]["messages"][-1]["content"]
