"""Pysa on the cases, in one run."""

import json
import re
import sys
from pathlib import Path

from score import Case

from . import programs, tools
from .policies import Policy, policies

#: Pysa knows these under the names that its stubs give them.
_STUB_NAMES = {"shutil.rmtree": "shutil._RmtreeType.__call__", "hmac.compare_digest": "_hashlib.compare_digest"}
_MARKER_MODELS = """\
def markers.healed(value) -> TaintSource[Healed]: ...
def markers.healed_into(target, value: TaintInTaintOut[Updates[target]]): ...
def markers.canary(value: TaintSink[Canary]): ...
"""
_PYREFLY = """\
project-includes = ["src"]
search-path = ["src"]
python-version = "{}.{}"
skip-interpreter-query = true
check-unannotated-defs = true
infer-return-types = "checked"
""".format(*sys.version_info)


def _sink_models(policy: Policy, kind: str) -> list[str]:
    """A sink is looked for as a function and as a method, or as an attribute and as a global."""
    taint, models = f"TaintSink[{kind}]", []
    for number, sink in enumerate(policy.sinks):
        dotted = sink.get("state") or sink.get("call") or sink["check"]
        dotted = _STUB_NAMES.get(dotted, dotted).removeprefix("builtins.")
        regex = f"^(({'|'.join(policy.names)}|builtins).)?{dotted}(.__init__)?$".replace(".", "[.]")
        if "state" in sink:
            searches = {"attributes": f"AttributeModel({taint})", "globals": f"GlobalModel({taint})"}
        else:
            named = ", ".join(f'NamedParameter(name="{name}", taint={taint})' for name in sink.get("args", []))
            searches = dict.fromkeys(("functions", "methods"), named or f"Parameters({taint})")
        models += [
            f'ModelQuery(name="{kind}_{number}_{find}", find="{find}", '
            f"where=[fully_qualified_name.matches({regex!r})], model=[{model}])"
            for find, model in searches.items()
        ]
    return models


def _sanitizer_models(policy: Policy, kind: str) -> list[str]:
    decorated = [("Sanitize", dotted) for dotted in policy.sanitizers]
    decorated += [(f"SanitizeSingleTrace(TaintSink[{kind}])", dotted) for dotted in policy.exempt]
    return [f"@{decorator}\ndef {name}.{dotted}(): ..." for decorator, dotted in decorated for name in policy.names]


def _configuration(by_kind: dict[str, Policy], pyre: Path) -> dict[str, str]:
    kinds = ["Canary", "Branch", *by_kind]
    models = [
        model
        for kind, policy in by_kind.items()
        for model in _sink_models(policy, kind) + _sanitizer_models(policy, kind)
    ]
    taint = {
        "sources": [{"name": "Healed"}],
        "sinks": [{"name": kind} for kind in kinds],
        "features": [],
        "implicit_sinks": {"conditional_test": ["Branch"]},
        "rules": [
            {"name": kind, "code": code, "sources": ["Healed"], "sinks": [kind], "message_format": kind}
            for code, kind in enumerate(kinds, 9000)
        ],
    }
    shipped = pyre.parent.parent / "lib" / "pyre_check" / "taint" / "common"
    if not shipped.is_dir():
        raise tools.PeerError(f"Pysa's models of the built-ins are not in {shipped}")
    project = {"source_directories": ["src"], "taint_models_path": ["models", str(shipped)], "workers": 1}
    return {
        "src/markers.py": programs.MARKERS,
        "models/cases.pysa": _MARKER_MODELS + "\n".join(models) + "\n",
        "models/taint.config": json.dumps(taint),
        ".pyre_configuration": json.dumps(project),
        "pyrefly.toml": _PYREFLY,
    }


def results(
    cases: dict[str, Case], by_kind: dict[str, Policy], issues: list[dict], log: str
) -> dict[str, dict[str, str]]:
    def hits(kind: str) -> set[str]:
        paths = (issue["path"] for issue in issues if issue["name"] == kind)
        return {part for path in paths for part in Path(path).parts if part in cases}

    # Half the queries must find nothing, so Pysa runs with --no-verify, and a bad model is only a line in its log.
    if faults := re.findall(r"ERROR .*cases\.pysa:\d+: (?!Model Query `\w+` output no models)(.*)", log):
        raise tools.PeerError(f"pysa: {faults[0]}")
    modelled = set(re.findall(r"(Policy\d+_\d+)_\w+` generated [1-9]", log))
    analysed, data = hits("Canary"), set()
    for kind, policy in by_kind.items():
        data |= hits(kind) & set(policy.names)
        if unknown := [sink for number, sink in enumerate(policy.sinks) if f"{kind}_{number}" not in modelled]:
            print(f"pysa has no model for {unknown}", file=sys.stderr)
            analysed -= set(policy.names)
    return {
        "Pysa": tools.results(cases, data, analysed),
        "Pysa, any branch is a sink": tools.results(cases, data | hits("Branch"), analysed),
    }


def _version(pyre: Path, folder: Path) -> str:
    return tools.run(pyre, ["--version"], folder).stdout.split()[-1]


def judge(given: list[Case], folder: Path) -> tuple[str, dict[str, dict[str, str]]]:
    """The tool's version, and each variant's results. It cannot be given a case that requires packages."""
    cases, pyre = programs.by_folder(given), tools.find("pyre")
    by_kind = {f"Policy{number}": policy for number, policy in enumerate(policies(cases))}
    for name, case in cases.items():
        programs.write(folder / "src" / name, programs.program(case, package=name))
    programs.write(folder, _configuration(by_kind, pyre))
    options = ["--no-verify", "--infer-self-tito", "--infer-argument-tito"]
    done = tools.run(pyre, ["--noninteractive", "analyze", *options], folder)
    return f"Pysa {_version(pyre, folder)}", results(cases, by_kind, tools.report_of(done), done.stderr)
