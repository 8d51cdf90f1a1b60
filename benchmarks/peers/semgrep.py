"""Semgrep's open-source taint engine on the cases, in one run."""

import ast
import json
import sys
from pathlib import Path

from score import Case

from . import programs, tools
from .policies import Policy, policies

OPTIONS = "--metrics=off --disable-version-check --oss-only --no-git-ignore --timeout=0 --jobs=1 --json".split()
#: Each variant, and the kinds of finding for which it refuses a heal.
VARIANTS = {
    "Semgrep": {"data"},
    "Semgrep, any branch is a sink": {"data", "branch"},
    "Semgrep, any branch or escape is a sink": {"data", "branch", "escape"},
}
_BRANCHES = ("if $X: ...", "while $X: ...", "for $V in $X: ...", "$A if $X else $B", "assert $X")
_ESCAPES = ("return $X", "yield $X", "raise $X", "$O.$F = $X", "$O[$K] = $X", "$O[$X] = $V")
_NOT_HARMLESS = (
    "^(?!(markers.)?(healed|canary|opened_for_writing)|(print|str|repr|int|float|len|round|min|max|sum|abs|format)$)"
)


def _focus(pattern: str, *conditions: dict, part: str = "$X") -> dict:
    return {"patterns": [{"pattern": pattern}, {"focus-metavariable": part}, *conditions]}


def _matching(metavariable: str, regex: str) -> dict:
    return {"metavariable-regex": {"metavariable": metavariable, "regex": regex}}


def _spellings(dotted: str, files: dict[str, str]) -> list[str]:
    """How a call can look to Semgrep, which knows imports but not the types of receivers."""
    *owner, name = dotted.removeprefix("builtins.").split(".")
    if owner and owner[-1].lstrip("_")[0].isupper():
        return [] if hasattr(str, name) else [f"$R.{name}"]
    return [".".join([*owner, name])] + [name] * ("/".join(owner) + ".py" in files)


def _parameters(dotted: str, files: dict[str, str]) -> list[str] | None:
    definitions = (
        [argument.arg for argument in node.args.posonlyargs + node.args.args if argument.arg not in ("self", "cls")]
        for name, text in files.items()
        if dotted.startswith(name.removesuffix(".py").replace("/", ".") + ".")
        for node in ast.walk(ast.parse(text))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name == dotted.split(".")[-1]
    )
    return next(definitions, None)


def _sink_patterns(sink: dict, files: dict[str, str]) -> list[dict]:
    if "state" in sink:
        name = sink["state"].split(".")[-1]
        return [_focus(text) for text in (f"$O.{name} = $X", f"{name} = $X", f"setattr($O, '{name}', $X)")]
    dotted = sink.get("call") or sink["check"]
    parameters, found = _parameters(dotted, files), []
    for callee in _spellings(dotted, files):
        if "args" not in sink or parameters is None:
            found += [_focus(f"{callee}(..., $X, ...)"), _focus(f"{callee}(..., $K=$X, ...)")]
            found += [_focus(f"{callee}(...)", part="$R")] * callee.startswith("$R")
            continue
        for name in sink["args"]:
            found.append(_focus(f"{callee}(..., {name}=$X, ...)"))
            if name in parameters:
                earlier = "".join(f"$A{number}, " for number in range(parameters.index(name)))
                found.append(_focus(f"{callee}({earlier}$X, ...)"))
    return found


def _rules(policy: Policy, files: dict[str, str]) -> list[dict]:
    outside = [{"pattern-not-inside": f"def {dotted.split('.')[-1]}(...):\n  ..."} for dotted in policy.exempt]
    declared = [pattern for sink in policy.sinks for pattern in _sink_patterns(sink, files)]
    calls = [_focus(call, _matching("$F", _NOT_HARMLESS)) for call in ("$F(..., $X, ...)", "$F(..., $K=$X, ...)")]
    sinks = {
        "canary": [_focus("markers.canary($X)")],
        "data": [{"patterns": pattern["patterns"] + outside} for pattern in declared],
        "branch": [_focus(text) for text in _BRANCHES],
        "escape": [_focus(text) for text in _ESCAPES] + calls,
    }
    propagators = [
        {"pattern": "markers.healed_into($TO, $FROM)"},
        {"patterns": [{"pattern": "$TO.$M(..., $FROM, ...)"}, _matching("$M", f"^({'|'.join(programs.MUTATORS)})$")]},
        {"pattern": "setattr($TO, $NAME, $FROM)"},
    ]
    clean = [{"pattern": f"{callee}(...)"} for dotted in policy.sanitizers for callee in _spellings(dotted, files)]
    common = {
        "mode": "taint",
        "languages": ["python"],
        "severity": "ERROR",
        "paths": {"include": [f"**/{name}/**" for name in policy.names]},
        "options": {"symbolic_propagation": True},
        "pattern-sources": [{"pattern": "markers.healed(...)"}],
        "pattern-propagators": [entry | {"from": "$FROM", "to": "$TO"} for entry in propagators],
    } | ({"pattern-sanitizers": clean} if clean else {})
    return [
        common | {"id": f"{policy.names[0]}-{kind}", "message": kind, "pattern-sinks": patterns}
        for kind, patterns in sinks.items()
    ]


def results(cases: dict[str, Case], report: dict) -> dict[str, dict[str, str]]:
    def hits(kinds: set[str]) -> set[str]:
        return {Path(hit["path"]).parts[0] for hit in report["results"] if hit["extra"]["message"] in kinds}

    analysed = hits({"canary"})
    for error in report["errors"] + report.get("time", {}).get("fixpoint_timeouts", []):
        path = error.get("path") or error.get("location", {}).get("path") or "."
        name = Path(path).parts[:1]
        if not name or name[0] not in cases:
            raise tools.PeerError(f"semgrep: {error.get('message', error)}")
        print(f"semgrep, {cases[name[0]].id}: {error.get('message', '')[:200]}", file=sys.stderr)
        analysed.discard(name[0])
    return {variant: tools.results(cases, hits(kinds), analysed) for variant, kinds in VARIANTS.items()}


def judge(given: list[Case], folder: Path) -> tuple[str, dict[str, dict[str, str]]]:
    """The tool's version, and each variant's results."""
    cases, rules = programs.by_folder(given), []
    for name, case in cases.items():
        programs.write(folder / name, programs.program(case))
    for policy in policies(cases):
        files = {path: text for name in policy.names for path, text in programs.sources(cases[name]).items()}
        rules += _rules(policy, files)
    programs.write(folder, {"rules.json": json.dumps({"rules": rules}), ".semgrepignore": ""})
    # The engine stays inside one function, so no file but the site's can have a finding.
    sites = [f"{name}/{case.site}" for name, case in cases.items()]
    done = tools.run(tools.find("semgrep"), ["scan", *OPTIONS, "--config", "rules.json", *sites], folder)
    report = tools.report_of(done)
    return f"Semgrep {report['version']}", results(cases, report)
