"""The public names. Whatever is listed here or in docs/api.md has to be kept, so nothing may join by accident."""

import inspect
import re

from project import REPOSITORY

import guardcore
from guardcore import Blocked, InputError, Policy, Refused, Sink, guard, healers

SIGNATURES = {
    guard.check: "patch, sinks=None, *, error=None, at=None, traceback=None, roots=None, then='continue'",
    guard.apply: "verdict, *, mode='strict'",
    guard.healing: "healer, sinks=None, *, mode='guarded', roots=None, dry_run=False",
    guard.audit: "records, sinks=None, *, roots=None",
    healers.command: "line",
    healers.openai: "url, model, *, tools=True, api_key=None",
    healers.mcp: "agent=None",
    healers.mini_swe_agent: "model, **options",
    Policy.load: "path",
    Sink.call: "target, *, args=()",
    Sink.check: "target, *, args=()",
    Sink.state: "name",
}


def public(thing, base=object):
    return {name for name in dir(thing) if not name.startswith("_")} - set(dir(base))


def test_the_signatures():
    for function, expected in SIGNATURES.items():
        parameters = inspect.signature(function).parameters.values()
        bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        assert str(bare) == f"({expected})"


def test_the_manual_lists_exactly_what_is_public(project):
    project.write(
        "main.py",
        """
        from guardcore import guard
        def fail(): return 1 / 0
        scope = guard.healing(lambda crash: print(*dir(crash), *dir(scope)))
        scope(fail)()
        """,
    )
    project.write("job.py", "import ops\ntitle = {}['k']\nname = {}['k']\nops.delete(name)\n")
    records = [{"heal": "title = 'a'", "at": "job.py:2"}, {"heal": "name = 'a'", "at": "job.py:3"}, {}]
    report = guard.audit(records, roots=project.folder)
    poor, unsafe = report
    finding = unsafe.verdict.findings[0]
    found = {
        "`guardcore`": public(guardcore),
        "`guard`": set(guard.__all__),
        "`healers`": set(healers.__all__),
        "`Policy`": public(Policy.load(project.folder / "sinks.toml")),
        "`Sink`": public(Sink.call("os.remove")),
        "`Verdict`": public(unsafe.verdict),
        "a finding": public(finding),
        "a step of its path": public(finding.path[0]),
        "a scope": public(unsafe.verdict.scope),
        "`Crash`": {name for name in project.python("main.py").stdout.split() if not name.startswith("_")},
        "`CrashEnvironment`": public(healers.CrashEnvironment(None)),
        "an audit's report": public(report),
        "each of its heals": public(unsafe),
        "a mark": public(poor.marks[0]),
        "each of its errors": public(next(report.errors)),
        "`Refused`": public(Refused(""), Exception),
        "`Blocked`": public(Blocked(""), BaseException),
    }
    rows = re.findall(r"^\| (.*?) \| (`.*?) \|", (REPOSITORY / "docs/api.md").read_text("utf-8"), re.MULTILINE)
    assert found == {name: set(re.findall(r"`(\w+)`", members)) for name, members in rows}
    assert public(InputError(), ValueError) == set()


def test_a_ready_made_healer_is_only_a_callable():
    made = [healers.command("true"), healers.openai("http://127.0.0.1:1", "model", api_key=""), healers.mcp()]
    assert [(callable(each), public(each)) for each in made] == [(True, set())] * 3
