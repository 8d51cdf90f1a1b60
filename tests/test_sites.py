"""Finding the site and its callers: from a traceback's text, and from FILE:LINE."""

import json
import re

import pytest
from project import Project, rules

from guardcore import InputError, guard

SETTINGS = """
VALUES = {"scratch": "tmp"}

def get(name):
    return VALUES[name]  # crash
"""
MAIN = """
import ops
from app import settings

def banner():
    print(settings.get("theme"))

banner()
ops.delete(settings.get("scratch"))
"""
HEAL = 'return "plain"'


def lay_out(project):
    project.write("main.py", MAIN)
    project.write("app/__init__.py", "")
    project.write("app/settings.py", SETTINGS)
    return project


def each_line(text, template):
    return "".join(template.format(line) + "\n" for line in text.splitlines())


COPIED = {
    "as printed": lambda text: text,
    "CRLF and a BOM": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "inside a log": lambda text: f"INFO starting\nERROR job failed\n{text}INFO cleaning up\n",
    "behind a prefix": lambda text: each_line(text, "2026-01-02T03:04:05Z worker-1 | {}"),
    "quoted in a mail": lambda text: each_line(text, "> {}"),
    "without indentation": lambda text: "\n".join(line.strip() for line in text.splitlines()),
    "in a JSON log": lambda text: json.dumps({"level": "error", "exc_info": text}),
    "in colour": lambda text: re.sub(r'"([^"]*\.py)"', '\x1b[35m"\\1"\x1b[0m', text),
    "fenced": lambda text: f"```\n{text}```\n",
    "without source lines": lambda text: "\n".join(line for line in text.splitlines() if not line.startswith("    ")),
    "twice": lambda text: text + text,
    "from Linux elsewhere": lambda text: re.sub(r'File "[^"]*?/(app/settings|main)\.py', r'File "/srv/job/\1.py', text),
    "from Windows": lambda text: re.sub(
        r'File "[^"]*?/(app/settings|main)\.py', lambda m: 'File "C:\\job\\' + m[1].replace("/", "\\") + ".py", text
    ),
}


@pytest.mark.parametrize("form", COPIED)
def test_a_copied_traceback_gives_the_clean_result(project, form):
    text = lay_out(project).traceback()
    verdict = project.check(HEAL, traceback=COPIED[form](text))
    assert verdict.outcome == "allow"
    assert verdict == project.check(HEAL, traceback=text)
    assert verdict.scope.site == project.site("app/settings.py")


def test_without_a_traceback_every_caller_counts(project):
    assert rules(lay_out(project).check(HEAL, at=project.site("app/settings.py"))) == {"healed-data"}


def test_a_traceback_from_another_checkout_is_mapped_onto_the_roots(tmp_path):
    text = lay_out(Project(tmp_path / "there")).traceback()
    here = lay_out(Project(tmp_path / "here"))
    assert here.check(HEAL, traceback=text).scope.site == here.site("app/settings.py")


@pytest.mark.parametrize("style", ["long", "short", "native", "auto"])
@pytest.mark.parametrize(("sink", "outcome"), [("print", "allow"), ("ops.delete", "reject")])
def test_pytest_s_formats(project, style, sink, outcome):
    lay_out(project)
    project.write(
        "test_it.py", f"import ops\nfrom app import settings\n\ndef test_it():\n    {sink}(settings.get('x'))\n"
    )
    text = project.python("-m", "pytest", f"--tb={style}", "-p", "no:cacheprovider", "test_it.py").stdout
    verdict = project.check(HEAL, traceback=text)
    assert (verdict.outcome, verdict.scope.site) == (outcome, project.site("app/settings.py")), verdict


def test_a_chained_traceback_has_its_last_error_as_the_site_unless_told(project):
    project.write(
        "main.py",
        """
        import ops
        def load(values):
            try:
                return values["name"]  # crash
            except KeyError as error:
                raise LookupError("no name") from error
        print(load({}))
        ops.delete(load({"name": "tmp"}))
        """,
    )
    text = project.traceback()
    assert project.check("return 'x'", traceback=text).scope.site.endswith("main.py:6")
    verdict = project.check("return 'x'", traceback=text, at=project.site())
    assert (verdict.outcome, len(verdict.scope.stack)) == ("allow", 2)


def test_the_traceback_of_a_thread(project):
    project.write(
        "main.py",
        """
        import threading, ops
        def work(job):
            title, folder = "", "tmp"
            title = job["title"]  # crash
            print(title)
            ops.delete(folder)
        threading.Thread(target=work, args=({},)).start()
        """,
    )
    text = project.traceback()
    assert project.check("title = 'x'", traceback=text).outcome == "allow"
    assert project.check("folder = 'x'", traceback=text).outcome == "reject"


def test_an_ambiguous_path_is_an_error(project):
    for package in ("one", "two"):
        project.write(f"{package}/settings.py", SETTINGS)
    text = 'Traceback (most recent call last):\n  File "/srv/settings.py", line 4, in get\nKeyError: 1\n'
    with pytest.raises(InputError, match=r"ambiguous.*one.settings\.py or .*two.settings\.py"):
        project.check(HEAL, traceback=text)


def test_two_different_tracebacks_are_ambiguous(project):
    first = lay_out(project).traceback()
    second = f'Traceback (most recent call last):\n  File "{project.folder}/main.py", line 8, in <module>\nOSError\n'
    with pytest.raises(InputError, match="several tracebacks"):
        project.check("pass", traceback=first + second)


@pytest.mark.parametrize("name", ["main.py", "app/settings.py"])
def test_changed_source_is_unproven_and_says_so(project, name):
    text = lay_out(project).traceback()
    project.write(name, "import os\n" + (project.folder / name).read_text())
    verdict = project.check(HEAL, traceback=text)
    assert (verdict.outcome, rules(verdict)) == ("unproven", {"source-changed"})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"at": "main.py"}, "FILE:LINE"),
        ({"at": "main.py:x"}, "FILE:LINE"),
        ({"at": "absent.py:1"}, "does not exist"),
        ({"at": "main.py:3"}, "no statement"),
        ({"at": "main.py:0"}, "no statement"),
        ({"at": "main.py:99"}, "no statement"),
        ({"traceback": "it broke"}, "no frames"),
        ({"traceback": 'File "/srv/other.py", line 1, in <module>'}, "no frame of the traceback"),
        ({"traceback": "x" * 4_000_001}, "at most"),
        ({"traceback": 'File "main.py", line 7, in <module>', "at": "main.py:1"}, "does not pass through"),
        ({"at": "main.py:1", "then": "again"}, "'continue' or 'retry'"),
    ],
)
def test_a_bad_site_names_its_cause(project, options, cause):
    with pytest.raises(InputError, match=cause):
        lay_out(project).check("pass", **options)


def test_a_root_must_exist(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        guard.check("pass", roots=[tmp_path / "absent"])


def test_no_site_is_unproven_at_best():
    assert (guard.check("x = 1").outcome, guard.check("x = eval('1')").outcome) == ("unproven", "reject")
    assert "traceback" in guard.check("x = 1").feedback


def test_a_function_that_nothing_calls_is_unproven(project):
    project.write("main.py", "def get(values):\n    name = values['name']  # crash\n")
    assert rules(project.check("name = 1")) == {"site-not-reached"}


def test_every_script_under_the_roots_is_a_caller(project):
    project.write("lib.py", "def get(values):\n    return values['name']  # crash\n")
    project.write("show.py", "import lib\nprint(lib.get({}))\n")
    assert project.check("return 1", at=project.site("lib.py"))
    project.write("tools/purge.py", "import ops\nfrom lib import get as name\nops.delete(name({}))\n")
    assert rules(project.check("return 1", at=project.site("lib.py"))) == {"healed-data"}


def test_an_entry_function_with_no_caller_is_followed_too(project):
    project.write("lib.py", "def get(values):\n    return values['name']  # crash\n")
    project.write("cli.py", "import lib, ops\ndef main():\n    ops.delete(lib.get({}))\n")
    assert rules(project.check("return 1", at=project.site("lib.py"))) == {"healed-data"}


@pytest.mark.parametrize(
    ("statement", "heal", "outcome"),
    [
        ("ops.delete(settings['folder'])", "settings['folder'] = 'x'", "reject"),
        ("ops.delete('fixed' + str(settings['n'])[:0])", "pass", "reject"),
        ("title = settings['title']", "settings['title'] = 'x'", "allow"),
        ("folder = settings['title']", "settings['title'] = 'x'", "reject"),
    ],
)
def test_a_retry_is_the_heal_running_the_statement(project, statement, heal, outcome):
    project.write("main.py", f"import ops\nsettings, folder = {{}}, 'tmp'\n{statement}  # crash\nops.delete(folder)\n")
    assert project.check(heal, then="retry").outcome == outcome


@pytest.mark.parametrize(
    "caller",
    [
        "def handle(reader):\n    ops.delete(reader.get({}))",
        "import lib\ndef handle(name):\n    ops.delete(lib.TABLE[name]({}))",
    ],
)
def test_a_caller_need_not_name_the_function_s_module_or_the_function(project, caller):
    project.write("lib.py", "def get(values):\n    return values['name']  # crash\nTABLE = {'get': get}\n")
    project.write("show.py", "import lib\nprint(lib.get({}))\n")
    project.write("other.py", f"import ops\n{caller}\n")
    assert not project.check("return 1", at=project.site("lib.py"))


@pytest.mark.parametrize("test", ["picked is None", "isinstance(picked, str)", "theme == 'dark' and hook"])
def test_a_test_that_gives_one_answer_for_every_heal_is_no_branch(project, test):
    program = f"""
        import ops
        theme = {{}}["theme"]  # crash
        picked, hook, target = [1] if theme == "dark" else {{}}, None, "kept"
        if {test}:
            target = "other"
        ops.delete(target)
    """
    project.write("main.py", program)
    assert project.check('theme = "dark"')
    project.write("main.py", program.replace("else {}, None", "else theme, print"))
    assert not project.check('theme = "dark"')
