import functools
import os
import sqlite3
import subprocess

import pytest
from project import rules

from guardcore import InputError, Sink
from guardcore.sinks import loading

BILLING = """
DEBUG = False
HOSTS = ["a"]

def charge(account, amount, memo=""):
    print(account, amount, memo)

class Base:
    def close(self, name):
        print(name)

class Ledger(Base):
    def __init__(self):
        self.strict = True
"""


def judge(project, policy, rest, heal='value = "x"'):
    project.write("shop/__init__.py", "from .billing import charge as pay\n")
    project.write("shop/billing.py", BILLING)
    project.write("sinks.toml", policy)
    project.write("main.py", f"import shop\nfrom shop import billing\nvalue = {{}}['k']  # crash\n{rest}\n")
    return project.check(heal)


def sink(kind, name, extra=""):
    return f'include = []\n[[sink]]\n{kind} = "{name}"\n{extra}\n'


@pytest.mark.parametrize("declared", ["shop.billing.charge", "shop.pay"])
@pytest.mark.parametrize(
    "use",
    [
        "billing.charge(1, value)",
        "shop.pay(1, value)",
        "from shop.billing import charge as c\nc(1, value)",
        "from shop.billing import *\ncharge(1, value)",
        "import functools\nfunctools.partial(shop.pay, 1)(value)",
        "list(map(billing.charge, [1], [value]))",
        "getattr(billing, 'charge')(1, amount=value)",
    ],
)
def test_a_sink_matches_by_what_a_name_resolves_to(project, declared, use):
    assert rules(judge(project, sink("call", declared), use)) == {"healed-data"}


def test_a_sink_does_not_match_by_spelling(project):
    assert judge(project, sink("call", "shop.billing.charge"), "def charge(a, b): pass\ncharge(1, value)")


@pytest.mark.parametrize("declared", ["shop.billing.Base.close", "shop.billing.Ledger.close"])
@pytest.mark.parametrize(
    "use",
    [
        "close = billing.Ledger().close\nclose(value)",
        "class Mine(billing.Ledger):\n    def close(self, other): pass\nMine().close(value)",
    ],
)
def test_bound_methods_and_overrides(project, declared, use):
    assert rules(judge(project, sink("call", declared), use)) == {"healed-data"}


@pytest.mark.parametrize(
    ("use", "allowed"),
    [
        ("billing.charge(1, 2, value)", True),
        ("billing.charge(value, amount=2)", True),
        ("billing.charge(1, value)", False),
        ("billing.charge(**{'account': 1, 'amount': value})", False),
        ("billing.charge(*value)", False),
    ],
)
def test_args_narrows_a_sink(project, use, allowed):
    assert bool(judge(project, sink("call", "shop.pay", 'args = ["amount"]'), use)) is allowed


@pytest.mark.parametrize(
    ("name", "heal", "rule"),
    [
        ("shop.billing.DEBUG", "billing.DEBUG = False", "heal-writes-state"),
        ("shop.billing.HOSTS", "billing.HOSTS.append('b')", "heal-writes-state"),
        ("shop.billing.Ledger.strict", "billing.Ledger.strict = False", "heal-writes-state"),
        ("shop.billing.DEBUG", "billing.HOSTS.append('b')", None),
    ],
)
def test_state(project, name, heal, rule):
    assert rules(judge(project, sink("state", name), "", heal)) == ({rule} if rule else set())


def test_a_sanitizer_cleans_when_the_heal_calls_it(project):
    project.write("main.py", "import ops\narea = {}['area']  # crash\nops.delete(area)\n")
    assert project.check("area = ops.confine('uploads')")
    assert not project.check("area = ops.confine('uploads') + '/..'")


EXEMPT = '[[exempt]]\nsink = "{}"\nwithin = "main.save"\nreason = "It shows the repaired rows."\n'


@pytest.mark.parametrize(
    ("name", "write"),
    [("pathlib.Path.write_text", "Path('out').write_text(text)"), ("open", "open('out', 'w').write(text)")],
)
def test_an_exemption_lifts_one_sink_in_one_function(project, name, write):
    save = f"from pathlib import Path\ndef save(text):\n    {write}\n"
    verdict = judge(project, EXEMPT.format(name), f"{save}save(value)")
    assert verdict and "repaired rows" in verdict.scope.exemptions[0]
    assert not judge(project, EXEMPT.format(name), f"{save}text = value\n{write}")
    read_back = f"{save}save(value)\nimport os\nos.remove(open('out').read())"
    assert rules(judge(project, EXEMPT.format(name), read_back)) == {"healed-data"}


def test_an_exemption_never_covers_the_heal(project):
    project.write("sinks.toml", EXEMPT.format("os.remove"))
    project.write("main.py", "import os\ndef save():\n    os.remove('a')\nvalue = {}['k']  # crash\n")
    assert rules(project.check("save()")) == {"heal-calls-sink"}


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (sink("call", "shop.billing.chrage"), "did you mean 'shop.billing.charge'"),
        (sink("call", "shpo.pay"), "did you mean 'shop'"),
        (sink("call", "shop.biling.charge"), "did you mean 'shop.billing'"),
        (sink("check", "shop.billing.Ledger.clos"), "has no 'clos'"),
        (sink("call", "os.remvoe"), "did you mean 'os.remove'"),
        (sink("state", "shop.billing.Ledger.strcit"), "did you mean 'shop.billing.Ledger.strict'"),
        (sink("call", "shop.pay", 'args = ["amout"]'), "did you mean 'amount'"),
        (sink("call", "subprocess.Popen", 'args = ["arg"]'), "did you mean 'args'"),
        (sink("call", "shop.pay", 'arg = ["amount"]'), "did you mean 'args'"),
        (sink("call", "shop.pay", "args = []"), "would protect no argument"),
        (sink("call", "shop.billing.DEBUG"), "not a function"),
        (sink("call", "shop.billing"), "not a function"),
        (sink("call", "shop pay"), "not a dotted name"),
        (sink("cal", "shop.pay"), "did you mean 'call'"),
        (sink("call", "shop.pay", 'check = "shop.pay"'), "exactly one"),
        ('[[sinks]]\ncall = "shop.pay"', "did you mean 'sink'"),
        ('[sink]\ncall = "shop.pay"', r"write \[\[sink\]\]"),
        ('include = ["delete"]', "did you mean 'deletes'"),
        ('include = ["sinks.toml"]', "leads back"),
        ('[[sanitizer]]\ncall = "shop.clean"', "resolves to nothing"),
        ('[[exempt]]\nsink = "os.remove"\nwithin = "shop.pay"', "needs 'reason'"),
        ('[[exempt]]\nsink = "os.getcwd"\nwithin = "shop.pay"\nreason = "x"', "is not protected"),
        ('[heal]\nboundary = ["shop.pay"]', "did you mean 'boundaries'"),
        ("include = [", "not valid TOML"),
        ("trust = 3", "must be text"),
    ],
)
def test_a_typo_is_an_error(project, policy, message):
    with pytest.raises(InputError, match=message):
        judge(project, policy, "")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_policy_as_windows_saves_it(project, encoding):
    path = project.folder / "saved.toml"
    path.write_bytes(("# café\n" + sink("call", "os.remove")).replace("\n", "\r\n").encode(encoding))
    assert [(each.kind, each.name) for each in loading.load(path).sinks] == [("call", "os.remove")]


def test_a_policy_copied_from_a_web_page(project):
    path = project.write("copied.toml", "```toml\n" + sink("call", "os.remove").replace(" ", "\u00a0") + "```\n")
    assert [(each.kind, each.name) for each in loading.load(path).sinks] == [("call", "os.remove")]


def test_includes_are_relative_to_the_file_and_default_only_if_left_out(project):
    project.write("policies/base.toml", 'include = ["deletes"]\ntrust = ["numpy"]')
    policy = loading.load(project.write("policies/job.toml", 'include = ["base.toml"]'))
    assert ({each.pack for each in policy.sinks}, policy.trust) == ({"deletes"}, ("numpy",))
    assert "sql" in {each.pack for each in loading.load(project.write("empty.toml", "")).sinks}


def test_the_nearest_policy_is_found_above_the_root(project):
    from guardcore import guard

    (project.folder / "sinks.toml").unlink()
    project.write("pyproject.toml", '[tool.guardcore]\ninclude = ["disclosure"]')
    project.write("src/main.py", "value = {}['k']  # crash\nprint(value)\n")
    verdict = guard.check("value = 1", at=project.site("src/main.py"), roots=[project.folder / "src"])
    assert verdict.findings[0].sink == "builtins.print"


def test_a_list_adds_to_the_policy_and_a_path_replaces_it(project):
    project.write("main.py", "import ops, math\nvalue = {}['k']  # crash\nops.delete(math.floor(value))\n")
    assert {each.sink for each in project.check("value = 1", ["math.floor"]).findings} == {"math.floor", "ops.delete"}
    assert project.check("value = 1", project.write("other.toml", "include = []"))


def test_functions_stand_for_their_names():
    given = [subprocess.run, functools.partial(subprocess.run), sqlite3.Connection.execute, os.PathLike]
    names = ["subprocess.run", "subprocess.run", "sqlite3.Connection.execute", "os.PathLike"]
    assert list(map(Sink.call, given)) == list(map(Sink.call, names))
    with pytest.raises(InputError, match="not a int"):
        Sink.call(3)
