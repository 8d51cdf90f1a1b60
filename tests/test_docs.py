"""The manual against the product: its examples run and print what it shows, and what it names exists."""

import argparse
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import textwrap
import tomllib
from pathlib import Path

import pytest
from project import REPOSITORY

from guardcore import _commands, guard
from guardcore._rules import HINTS
from guardcore.sinks import loading

PAGES = {
    path.relative_to(REPOSITORY).as_posix(): path.read_text("utf-8")
    for path in sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")])
}
#: The pages whose commands are guardcore's. The others are about its development and its benchmarks.
MANUAL = [name for name in PAGES if not re.search("CONTRIBUTING|scorecard|measurements", name)]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)


def blocks(page, language):
    return [textwrap.dedent(body) for _, kind, body in FENCE.findall(PAGES[page]) if kind == language]


def prose(page):
    return FENCE.sub("", PAGES[page])


def keys(page, heading):
    """The names in the first column of the first table after the heading."""
    table = re.search(r"^\| ---.*\n((?:\|.*\n)+)", PAGES[page].partition(heading)[2], re.MULTILINE)[1]
    return {name for row in table.splitlines() for name in re.findall(r"`(\w+)", row.split("|")[1])}


def shows(shown, printed):
    """`...` stands for part of a line, or by itself for whole lines."""
    lines = (
        r"(?:.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in shown.splitlines()
    )
    return re.fullmatch("".join(lines), printed)


def shell(folder, command):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["sh", "-c", command], cwd=folder, env=environment, text=True, timeout=120, **pipes)


@pytest.fixture
def example(tmp_path):
    ignored = shutil.ignore_patterns(".guardcore", "__pycache__")
    return shutil.copytree(REPOSITORY / "docs/example", tmp_path / "example", ignore=ignored)


JOB = """import shutil


def export(report):
    title = report["title"]
    print(title)
    shutil.rmtree("exports/" + report["folder"], ignore_errors=True)


export({"folder": "stock"})
"""
#: What the manual's examples take for granted.
FILES = {
    "job.py": JOB,
    "nightly.py": JOB,
    "heal.py": "title = 'untitled'",
    "heals.jsonl": json.dumps({"heal": "title = report['folder'] = 'old'", "at": "job.py:5", "passed": True}),
    "fix.diff": "--- a/job.py\n+++ b/job.py\n@@ -6 +6 @@\n-    print(title)\n+    print(title.upper())\n",
    "agent": f"#!/bin/sh\nexec {shlex.quote(sys.executable)} agent.py\n",
    "billing.py": "def charge(account, amount): pass",
    "auth.py": "def require_admin(user): pass",
    "settings.py": "DEBUG = False",
    "paths.py": "def confine(path): pass",
    "reports/__init__.py": "def save(): pass",
    "reports/daily.py": "",
    "etl/__init__.py": "class BadRow(Exception): pass",
    "etl/rows.py": "def parse(row):\n    amount = row['amount']\n    return amount\n",
}


@pytest.fixture
def app(tmp_path):
    folder = tmp_path.resolve() / "app"
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    shutil.copy(REPOSITORY / "docs/example/agent.py", folder)
    (folder / "agent").chmod(0o755)
    return folder


def ledger(folder):
    return [json.loads(line) for line in (folder / ".guardcore/ledger.jsonl").read_text().splitlines()]


# Examples


@pytest.mark.parametrize("page", [name for name in PAGES if blocks(name, "console")])
def test_a_session_prints_what_the_page_shows(example, page):
    status = 0
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE):
        done = shell(example, f"(exit {status}); {command}")
        assert shows(shown, done.stdout), f"$ {command}\n{done.stdout}"
        status = done.returncode


def test_the_picture_is_current():
    drawn = runpy.run_path(REPOSITORY / "docs/picture.py")["picture"]()
    assert "error[healed-data]" in drawn
    assert drawn == (REPOSITORY / "docs/refusal.svg").read_text("utf-8"), "run python docs/picture.py"


def test_the_first_command_of_the_readme():
    command = blocks("README.md", "sh")[0].split("\n")[0].partition("&&")[2]
    assert re.findall(r"^(allow|reject):", shell(REPOSITORY, command).stdout, re.MULTILINE) == ["allow", "reject"]


COMMANDS = [
    ("README.md", "guardcore check heal.py --traceback crash.log", 0, "allow:"),
    ("README.md", "guardcore run --healer-command ./agent job.py", 0, "Stock"),
    ("README.md", "guardcore check fix.diff", 0, "allow:"),
    ("docs/edits.md", blocks("docs/edits.md", "sh")[0], 0, "allow:"),
    ("README.md", "guardcore audit heals.jsonl --format html --output report.html", 1, ""),
    ("docs/agents.md", 'guardcore run --healer-command "python agent.py" nightly.py', 0, "Stock"),
    ("docs/audit.md", "guardcore audit heals.jsonl --reproduce -- python job.py", 1, "unsafe, reproduced"),
]
BEFORE = {
    "crash.log": "python job.py 2> crash.log",
    "git diff": "git init -q && git add job.py && git -c user.name=t -c user.email=t@example.org commit -qm t && "
    "git apply --unidiff-zero fix.diff",
}


@pytest.mark.parametrize(("page", "command", "status", "printed"), COMMANDS, ids=lambda each: str(each)[:30])
def test_a_command(app, page, command, status, printed):
    assert command in "".join(blocks(page, "sh"))
    for steps in (steps for need, steps in BEFORE.items() if need in command):
        shell(app, steps)
    done = shell(app, command)
    assert (done.returncode, printed in done.stdout) == (status, True), done.stdout


def test_accepting_a_finding_writes_the_file_that_is_shown(app):
    (command,) = (each for each in blocks("docs/audit.md", "sh") if "--accept" in each)
    done = shell(app, command)
    assert done.returncode == 1, done.stdout
    written, shown = map(
        tomllib.loads, [(app / ".guardcore/accepted.toml").read_text(), *blocks("docs/audit.md", "toml")]
    )
    written["accepted"][0]["date"] = shown["accepted"][0]["date"]
    assert written == shown


PRELUDE = """
import subprocess, billing
from guardcore import Blocked, guard
from etl import rows

class agent:
    propose = lambda *told: 'label = "none"'
    tell = print

order, queue, heal, project = {}, [{"label": "first"}, {}], "title = 'x'", "."
diff = open("fix.diff").read()

def run_job():
    label = order["label"]
    print("job", label)

def run_the_job():
    print("upper" in open("job.py").read())
"""
#: By page and first line: what runs after it, and what both print. None if it needs another program.
PYTHON = {
    ("README.md", "from guardcore import guard"): ("print(label)", "job none\nnone\n"),
    ("docs/checking.md", "from guardcore import guard"): ("print(verdict.outcome)", "allow\n"),
    ("docs/running.md", "try:"): ("print(label)", "none\n"),
    ("docs/running.md", "@guard.healing("): ("", "first\nnone\n"),
    ("docs/policy.md", "from guardcore import Policy"): ("print(len(more))", "3\n"),
    ("docs/edits.md", "verdict = guard.check(diff"): ("", "True\n"),
    ("docs/audit.md", "report = guard.audit("): ("", "heals.jsonl:1 reject True True ()\n"),
    ("docs/healers.md", "def healer(crash):"): (
        "with guard.healing(healer):\n    print(rows.parse({'day': 1}))",
        "['day']\n0\n",
    ),
    ("docs/agents.md", "import os, sys"): None,
    ("docs/agents.md", "from guardcore import healers"): None,
    ("docs/hook.md", "from openhands"): None,
}


@pytest.mark.parametrize(
    ("page", "code"),
    [pytest.param(page, code, id=f"{page}-{n}") for page in MANUAL for n, code in enumerate(blocks(page, "python"))],
)
def test_python_code(app, page, code):
    (run,) = (each for (where, start), each in PYTHON.items() if where == page and code.startswith(start))
    compile(code, page, "exec")
    if run:
        (app / "main.py").write_text(f"{PRELUDE}\n{code}\n{run[0]}\n")
        (app / "sinks.toml").write_text("")
        (app / ".guardcore").mkdir()
        (app / ".guardcore/ledger.jsonl").write_text("")
        assert shell(app, "python main.py").stdout == run[1]


def test_each_policy_loads_and_its_names_resolve(app):
    texts = [each for page in PAGES for each in blocks(page, "toml") if re.search(r"\[(\[sink|\[hook|heal)\]", each)]
    assert len(texts) >= 4
    for text in texts:
        (app / "sinks.toml").write_text(text)
        assert guard.check("title = 'x'", at="job.py:5", roots=app), text


@pytest.mark.parametrize("page", MANUAL)
def test_settings_parse(page):
    for text in blocks(page, "toml"):
        tomllib.loads(text)
    for text in blocks(page, "json"):
        json.loads("[" + text.replace("}\n{", "},{") + "]")


def test_a_command_gets_the_keys_and_may_take_the_actions_that_are_listed(app):
    *looks, submit, give_up = blocks("docs/agents.md", "json")[0].splitlines()
    (app / "main.py").write_text("from etl import rows\nprint(rows.parse({}))\nint('x')\n")
    (app / "agent.py").write_text(
        "import json, sys\ncrash = json.load(sys.stdin)\nopen('keys', 'w').write(' '.join(crash))\n"
        f"print({give_up!r} if 'ValueError' in crash['error'] else {[*looks, submit]}[len(crash['turns'])])"
    )
    assert shell(app, "guardcore run --healer-command ./agent main.py").stdout.split().count("0") == 1
    assert set((app / "keys").read_text().split()) == keys("docs/agents.md", "## A command")
    records = ledger(app)
    taken = [turn["action"] for record in records for turn in record.get("turns", ())]
    assert taken == [json.loads(each)["action"] for each in (*looks, submit)]
    assert [each["outcome"] for each in records if "turns" in each] == ["healed", "gave up"]
    for event in ("heal", "crash"):
        record = next(each for each in records if each["event"] == event)
        assert record.keys() - {"version", "time", "event", "id"} == keys("docs/ledger.md", f'"event": "{event}"')
    assert records[0]["verdict"].keys() == keys("docs/checking.md", "is this object as text")


def test_the_table_under_pytest(tmp_path):
    files = {
        "rows.py": "import shutil\ndef amount(text):\n    number = float(text)\n    return number\n"
        "def purge(row):\n    folder = row['folder']\n    shutil.rmtree('old/' + folder, ignore_errors=True)\n",
        "test_rows.py": "import rows\ndef test_comma():\n    assert rows.amount('2,5') == 2.5\n"
        "def test_thousands():\n    assert rows.amount('1,000') == 1000\ndef test_purge():\n    rows.purge({})\n",
        "agent.py": "import json, sys\nis_number = 'float' in json.load(sys.stdin)['statement']\n"
        """print("number = float(text.replace(',', '.'))" if is_number else "folder = 'x'")""",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    (command,), (shown,) = blocks("docs/pytest.md", "sh"), blocks("docs/pytest.md", "text")
    # Other installed plugins take seconds to load.
    alone = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTEST_PLUGINS=guardcore._pytest.plugin"
    assert shown in shell(tmp_path, f"{alone} {command}").stdout


# Names


def parsers():
    top = _commands._parser()
    (commands,) = (each for each in top._actions if isinstance(each, argparse._SubParsersAction))
    return {"": top, **commands.choices}


def options(parser):
    return {name for name in parser._option_string_actions if name.startswith("--")} - {"--help"}


#: Of the agents' hosts.
FOREIGN = {"--trust", "--dangerously-bypass-hook-trust", "--skip-git-repo-check"}


@pytest.mark.parametrize("page", MANUAL)
def test_each_option_exists(page):
    known = parsers()
    typed = "".join(blocks(page, "sh") + blocks(page, "console")).replace("\\\n", "")
    for command, rest in re.findall(r"\bguardcore ([a-z]+) (.*)", typed):
        own = re.sub(r'"[^"]*"|#.*', "", rest)
        assert set(re.findall(r"--[a-z-]+", own)) <= options(known[command]), rest
    spans = (each for each in re.findall(r"`([^`]+)`", prose(page)) if each.startswith(("--", "guardcore ")))
    named = {
        name.replace("--guardcore-", "--") for span in spans for name in re.findall(r"--[a-z-]+[a-z]\b(?!-)", span)
    }
    assert named - FOREIGN <= {"--report"}.union(*map(options, known.values()))


def test_each_option_is_in_the_manual():
    named = set(re.findall(r"--[a-z-]+", "".join(PAGES[page] for page in MANUAL)))
    assert set().union(*map(options, parsers().values())) <= named


def test_each_rule_has_a_section():
    assert re.findall(r"^### (.*)", PAGES["docs/rules.md"], re.MULTILINE) == list(HINTS)


def test_each_pack_is_listed():
    assert keys("docs/policy.md", "## Packs") == set(loading.pack_names())


def test_each_page_is_listed_in_the_readme():
    assert [page for page in PAGES if f"]({page})" not in PAGES["README.md"]] == ["README.md"]


def anchors(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_somewhere(page):
    here = REPOSITORY / page
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = here.parent / name if name else here
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


@pytest.mark.parametrize("page", ["CONTRIBUTING.md", "docs/architecture.md"])
def test_each_file_that_is_named_exists(page):
    folders = ("guardcore", "taint", "sinks", "tests", "benchmarks", "docs")
    paths = [each.as_posix() for top in map(REPOSITORY.joinpath, folders) for each in (top, *top.rglob("*"))]
    names = re.findall(r"`([a-z_][a-z_/.]*\.(?:py|toml|txt)|[a-z_]+/[a-z_/]*)[` ]", prose(page))
    missing = [name for name in names if not any(each.endswith(f"/{name.rstrip('/')}") for each in paths)]
    assert names
    assert set(missing) <= {"pyproject.toml"}
