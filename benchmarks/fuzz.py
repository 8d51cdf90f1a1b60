#!/usr/bin/env python3
"""Fuzz the parsers in child processes, with a cap on CPU time and memory for each input.

Besides generated inputs, it tries some that fill each parser's size limit. Exits with 1 if any input raises, ends the
process or passes a cap, and saves those inputs.
"""

import argparse
import collections
import json
import os
import resource
import signal
import sys
import tempfile
import time
import traceback
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import fuzzing

from guardcore import _heal_text, _tracebacks
from guardcore._audit import reading
from guardcore.sinks import loading

LIMITS = {
    "heal": _heal_text.MAX_CHARACTERS,
    "diff": _heal_text.MAX_DIFF_CHARACTERS,
    "traceback": _tracebacks.MAX_CHARACTERS,
    "policy": loading.MAX_BYTES,
    "records": reading.MAX_RECORD_CHARACTERS,
    "ledger": reading.MAX_RECORD_CHARACTERS,
}
_HEAD = "--- a/main.py\n+++ b/main.py\n@@\n"
_FRAME = '  File "main.py", line 3, in title_of\n'
_CALLER = '  File "main.py", line 7, in <module>\n'
_ENTRY = json.dumps(fuzzing.LEDGER[0])[:-1]
#: In each, the part between « and » is repeated up to the limit, and counts up if it has a §.
LARGE = {
    "heal": [
        "«`»", "«~»\n«~»x", "«~»\n«~~~\n»x", "«```a\n»", "« »x", "«\n»x", "x = «'' »", "x = '«' #'\n»", "x = (''«\n»)",
        "x = [''«#\n»]", "«(»", "x = «-»1", "x = 1«+1»", "x«.a»", "«x=»1", "«x;»", "«eval;»", "x = [«1,»]", "x = «9»",
        "x = 0x«f»", "x = f'«{x}»'", "if x: pass\n«elif x: pass\n»", "match x:\n« case §: pass\n»", "import «a.»a",
        "match x:\n case «1|»1: pass", "match x:\n case [«_,»]: pass", "try: x\n«except x: pass\n»", "x = «\\\n»1",
    ],
    "diff": [
        _HEAD + "«```a\n»", "«~»\n" + _HEAD, "«--- \n»", "«--- a\n \n»+++ ", "--- a« »b\n+++ b\n@@\n+x\n",
        "--- «a/»\n+++ b\n@@\n+x\n", '--- "«\\\\»\n+++ b\n@@\n+x\n', "«diff --git a/main.py b/main.py\n»",
        "«diff --git a/§.py b/§.py\n»", _HEAD + "«@@\n»", _HEAD + "«\n»+x\n", _HEAD + "«+x=§\n» import ops\n",
        _HEAD + "«+#\n» import ops\n", _HEAD + "+x=0x«f»\n import ops\n", _HEAD + "+import «a,»a\n import ops\n",
        _HEAD + "+x=«-»1\n import ops\n", _HEAD + "« import ops\n»", _HEAD + "«1»\n", _HEAD + "«Only in : »",
    ],
    "traceback": [
        "«\n»", "«\x1b[»", "«\\»File \\\"", '«File "»', f"«{_FRAME}»", f"«{_CALLER}{_FRAME}»", "«main.py:3: \n»",
        '«  File "/§/main.py", line 3, in f\n»', f"«{_FRAME}{fuzzing.CHAINED}»", f"«{fuzzing.TRACEBACK}»",
        f"«{_CALLER}{_FRAME}{fuzzing.CHAINED}»", f"«{'a ' * 1990}.py:\n»", f"«a{'.py:1' * 790}\n»",
        f'«  File "{"a/" * 1900}§", line 1, in f\n»', f"«{_FRAME}{'a' * 3990}!\n»",
        f"«a.py:1:\n___ a{' ___' * 990}!\n»",
    ],
    "policy": [
        "«a.»a = 1", "[«a.»a]", "[«a.»a]\n«k§ = 1\n»", "a = «[»", "a = «{a=»", "a = «9»", "«a» = 1", "«```\n»", "«\n»`",
        "include = ['«a»']", "include = ['«a/»']", "include = [«'sinks.toml',»]", "include = [«'default',»]",
        "«[[sink]]\ncall = 'ops.delete'\n»", "[[sink]]\ncall = '«a.»a'", "[[sink]]\ncall = 'ops«.a»'",
        "trust = [«'a§',»]", "[[sink]]\ncall = 'ops.run'\nargs = [«'command',»]", "a = '«\"a\".»'",
    ],
    "records": [
        "« »x", "«[»", '«{"a":»', "«9»", "« »{\n«\n»", '{«"k§":1,»"heal":""}', "«,»",
        '{"heal":"«a»","at":"main.py:3"}', '{"heal":"x","at":"«a/»:3"}', '{"heal":"x","at":"main.py:«3»"}',
        '{"heal":"x","at":"main.py:3","id":"«a»"}', '{"heal":"x","at":"main.py:3","commit":"«a»"}',
    ],
    "ledger": [
        _ENTRY + ',"stack":[«{"path":"main.py","line":3,"function":"f"},»{"path":"main.py","line":3,"function":"f"}]}',
        _ENTRY + ',"roots":[«"/§",»"/srv/app"]}', _ENTRY + ',"sources":{«"§":"",»"a":""}}',
        _ENTRY + ',"sources":{"«a/»":""}}', _ENTRY + ',"roots":["«a/»"]}',
    ],
}  # fmt: skip


def filled(shape: str, limit: int) -> bytes:
    parts = shape.replace("»", "«").split("«")
    room = (limit - 1 - len("".join(parts[::2]))) // (len(parts) // 2)
    for index, unit in list(enumerate(parts))[1::2]:
        if "§" in unit:
            parts[index] = "".join(unit.replace("§", str(each)) for each in range(room // (len(unit) + 6)))
        else:
            parts[index] = unit * (room // len(unit))
    return "".join(parts).encode()


def outcomes(target, inputs: list, options: argparse.Namespace, load=bytes) -> Iterator[dict]:
    """One for each input. After a child has died, another goes on."""
    done = 0
    while done < len(inputs):
        reader, writer = os.pipe()
        if not (child := os.fork()):
            try:
                serve(target, map(load, inputs[done:]), options, writer)
            finally:
                os._exit(0)
        os.close(writer)
        with open(reader) as answers:
            for done, line in enumerate(answers, done + 1):  # noqa: B007, B020
                yield json.loads(line)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if done < len(inputs):
            done += 1
            fault = "passed the cap on time" if status == -signal.SIGPROF else f"ended the process with {status}"
            yield {"outcome": "fault", "fault": fault, "seconds": 0}


def serve(target, inputs: Iterator[bytes], options: argparse.Namespace, answers: int) -> None:
    resource.setrlimit(resource.RLIMIT_DATA, (options.megabytes << 20,) * 2)
    for data in inputs:
        # With no handler, the signal ends the process even inside a regular expression.
        signal.setitimer(signal.ITIMER_PROF, options.seconds)
        start = time.process_time()
        try:
            answer = {"outcome": target(data)}
        except Exception as error:
            frames = [each for each in traceback.extract_tb(error.__traceback__) if "guardcore" in each.filename]
            places = " < ".join(f"{Path(each.filename).name}:{each.lineno}" for each in frames[:-3:-1])
            answer = {"outcome": "fault", "fault": f"{type(error).__name__} at {places}", "text": f"{error!s:.150}"}
        signal.setitimer(signal.ITIMER_PROF, 0)
        os.write(answers, json.dumps(answer | {"seconds": time.process_time() - start}).encode() + b"\n")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", action="append", choices=list(LIMITS), help="default: all")
    parser.add_argument("--count", type=int, default=5000, help="inputs to generate for each (default: 5000)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--large", metavar="TEXT", default="", help="only the large inputs whose shape has this text")
    parser.add_argument("--seconds", type=float, default=20, help="of CPU time for one input (default: 20)")
    parser.add_argument("--megabytes", type=int, default=1024, help="for the process (default: 1024)")
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    saved, faults = None, 0
    with tempfile.TemporaryDirectory() as work:
        os.environ.update(GUARDCORE_DEBUG="1", XDG_CACHE_HOME=os.path.join(work, "cache"))
        targets = fuzzing.Targets(Path(work, "app").resolve())
        os.chdir(targets.project.folder)
        targets.records(fuzzing.json_lines([fuzzing.RECORD]).encode())  # so that no child pays for the imports
        for name in options.target or LIMITS:
            small = fuzzing.generated(name, options.count, options.seed) if options.count else []
            large = [shape for shape in LARGE[name] if options.large in shape]
            for kind, inputs, load in (
                ("generated", small, bytes),
                ("large", large, lambda shape, name=name: filled(shape, LIMITS[name])),
            ):
                results = list(zip(inputs, outcomes(getattr(targets, name), inputs, options, load), strict=True))
                if not results:
                    continue
                counts = collections.Counter(result["outcome"] for _, result in results).most_common()
                given, slowest = max(results, key=lambda each: each[1]["seconds"])
                print(f"{name}, {len(results)} {kind}: {', '.join(f'{count} {word}' for word, count in counts)}")
                print(f"    slowest: {slowest['seconds']:.2f} s for {given!r:.80}")
                seen = set()
                for given, result in sorted(results, key=lambda each: len(each[0])):
                    if "fault" in result and (kind == "large" or result["fault"] not in seen):
                        seen.add(result["fault"])
                        saved, faults = saved or Path(tempfile.mkdtemp(prefix="guardcore-fuzz-")), faults + 1
                        (path := saved / f"{name}-{faults}").write_bytes(load(given))
                        print(f"    FAULT {result['fault']} {result.get('text', '')!a}\n        {path}: {given!r:.120}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
