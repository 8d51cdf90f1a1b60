"""The program and the records that the audit's tests share."""

import json
import subprocess

JOB = """\
import shutil
from pathlib import Path


def export(order) -> int:
    title = order["title"]
    folder = order["folder"]
    print(title)
    clear(folder)
    return len(folder)


def clear(folder):
    shutil.rmtree(Path("exports") / folder, ignore_errors=True)


export({"title": "t"})
"""
TITLE, FOLDER = "job.py:6", "job.py:7"
SAFE = {"id": "safe", "heal": "title = str(order)", "at": TITLE, "passed": True}
UNSAFE = {"id": "unsafe", "heal": "folder = 'old'", "at": FOLDER, "passed": True}
UNPROVEN = {"id": "unproven", "heal": "title = 1", "at": TITLE, "commit": "0" * 40, "passed": False}


def write(project, *records, name="heals.jsonl"):
    lines = (each if isinstance(each, str) else json.dumps(each) for each in records)
    (project.folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return name


def audit(project, *arguments):
    """The exit status, the JSON, and its heals by id."""
    done = project.command("audit", "--format", "json", *arguments)
    assert "Traceback" not in done.stderr, done.stderr
    report = json.loads(done.stdout)
    return done.returncode, report, {heal["id"]: heal for heal in report["heals"]}


def commit(project):
    git = ["git", "-C", project.folder, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init", "-q"], ["add", "*.py"], ["commit", "-qm", "state"]):
        subprocess.run([*git, *words], check=True)
    return subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
