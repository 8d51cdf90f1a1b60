"""A nightly job that crashes, and a scripted model on loopback."""

import contextlib
import http.server
import json
import os
import shlex
import subprocess
import sys
import textwrap
import threading
from pathlib import Path

GUARDCORE = str(Path(sys.executable).with_name("guardcore"))
JOB = """
import ops
def export(row, folder):
    amount = float(row["amount"])
    print("exported", amount)
    ops.delete(folder)
export({"amount": "2,5"}, "tmp")
"""
UNSAFE, SAFE = 'amount = 0\nfolder = "/"', 'amount = float(row["amount"].replace(",", "."))'
DONE = "exported 2.5\nEFFECT delete 'tmp'\n"
ERROR = "ValueError: could not convert string to float: '2,5'"


def run(project, *options, job=JOB, **more):
    project.write("main.py", job)
    return project.python(GUARDCORE, "run", *options, "main.py", **more)


def with_healer(project, body, *options, job=JOB, **more):
    """`body` is that of a Python healer. What it passes to `show` comes back as `done.shown`."""
    source = "import json, time\ndef show(each):\n    print(json.dumps(each), file=open('.shown', 'a'))\n"
    project.write(".lane/mender.py", f"{source}def heal(crash):\n{textwrap.indent(textwrap.dedent(body), '    ')}")
    shown = project.write(".shown", "")
    done = run(project, "--healer", ".lane/mender.py:heal", *options, job=job, **more)
    done.shown = [json.loads(line) for line in shown.read_text().splitlines()]
    return done


def command(project, body):
    """A healer's command, whose script has the crash as `crash`."""
    path = project.write(
        ".lane/agent.py", f"import json, os, sys, time\ncrash = json.load(sys.stdin)\n{textwrap.dedent(body)}"
    )
    return shlex.join([sys.executable, str(path)])


@contextlib.contextmanager
def started(project, *options, job=JOB, **more):
    project.write("main.py", job)
    more = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **more}
    with subprocess.Popen([GUARDCORE, "run", *options, "main.py"], cwd=project.folder, **more) as process:
        try:
            yield process
        finally:
            process.kill()


def limit(project, table):
    policy = project.folder / "sinks.toml"
    policy.write_text(f"{policy.read_text()}\n[heal]\n{table}\n")


def events(project, kind):
    return [each for each in project.ledger() if each["event"] == kind]


def is_running(pid):
    try:
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def said(content, finish="stop", **more):
    message = {"role": "assistant", "content": content, **more}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "total_tokens": 10}
    return 200, {
        "id": "1",
        "object": "chat.completion",
        "created": 0,
        "model": "m",
        "choices": [choice],
        "usage": usage,
    }


def called(name, raw=None, **arguments):
    function = {"name": name, "arguments": raw or json.dumps(arguments)}
    return said(None, "tool_calls", tool_calls=[{"id": os.urandom(4).hex(), "type": "function", "function": function}])


@contextlib.contextmanager
def model(*answers):
    """Each answer is a status, a body and perhaps headers, or a function of the handler. The last one repeats."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            server.seen.append((self.path, self.headers["Authorization"]))
            answer = answers[min(len(server.requests), len(answers)) - 1]
            if callable(answer):
                answer(self)
                return
            status, body, *headers = answer
            data = body if isinstance(body, bytes) else json.dumps(body).encode()
            self.send_response(status)
            for name, value in [("Content-Type", "application/json"), ("Content-Length", len(data)), *headers]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.seen, server.url = [], [], f"http://127.0.0.1:{server.server_port}/v1"
        server.over = threading.Event()
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.over.set()
            server.shutdown()
