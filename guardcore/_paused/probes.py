"""A probe: a snippet in the subset, run on a sealed copy of the process under a monitor that stops every sink."""

from __future__ import annotations

import ast
import ctypes
import io
import os
import sys
import types
from collections.abc import Callable
from typing import Any, NoReturn

import attrs

from .. import _heal_text, _subset
from .._errors import Blocked
from .._runtime.heal_code import CannotRun, HealCode
from .._runtime.watching import watch
from .._secrets import Secrets
from .._site import Site
from .._verdict import Finding
from ..sinks import loading
from ..taint.bytecode import memory, regions
from ..taint.library import catalog
from ..taint.monitor.engine import Monitor
from ..taint.monitor.labels import Violation
from ..taint.source.finder import is_within
from ..taint.source.targets import Targets
from ..taint.static import threads
from . import browsing, forking, reads, stack, values

_OUTPUT = 4000


@attrs.frozen
class Prober:
    frame: types.FrameType
    error: BaseException
    site: Site
    targets: Targets
    secrets: Secrets
    _opened: list[str] = attrs.field(factory=list, init=False)

    def run(self, snippet: object, seconds: float, is_wanted: Callable[[], bool]) -> str:
        try:
            text, faults = threads.on_fresh_stack(lambda: self._validated(snippet))
        except _heal_text.BadHeal as fault:
            text, faults = "", (fault.finding,)
        if faults:
            return "\n".join(["The probe is refused.", *(f"- {each.message}. {each.hint}" for each in faults)])
        if not forking.is_possible():
            return reads.answer(text, self.frame, self.secrets)
        try:
            code = HealCode(_giving_its_value(text), self.site, self.frame, retry=False)
            strict = self._without_exemptions()
            regions.library()  # once, and not in each copy
            return forking.in_a_copy(lambda copy: self._run(code, strict, copy), seconds, self._may_read, is_wanted)
        except CannotRun as fault:
            return f"The probe is refused: {fault}."
        except forking.Ended as fault:
            return f"The probe was ended: {fault}."

    def _validated(self, snippet: object) -> tuple[str, tuple[Finding, ...]]:
        text = _heal_text.clean(snippet)
        return text, _subset.faults(text, attrs.evolve(self.site.surroundings(), in_function=True))

    def _without_exemptions(self) -> Targets:
        policy = self.targets.policy
        sinks = (each for each in (*policy.sinks, *loading.pack("default").sinks) if each.pack != "disclosure")
        strict = attrs.evolve(policy, sinks=tuple(dict.fromkeys(sinks)), exemptions=())
        return Targets(strict, self.targets.finder, self.targets.script)

    def _may_read(self, path: str) -> bool:
        if is_code(path):
            return True
        is_shown = browsing.is_shown(real := os.path.realpath(path), self.targets.finder)
        self._opened.extend([real] * is_shown)
        return is_shown

    def _secrets_by_now(self) -> Secrets:
        """What `read` would hide in a file is as secret once a probe has parsed it."""
        memory.untraced().begin()
        for path in {*self._opened}:
            self.secrets.learn(browsing.content_of(path) or "", is_sure=True)
        return self.secrets

    def _run(self, code: HealCode, targets: Targets, copy: forking.Copy) -> str:
        named = stack.everything_in_reach(self.frame, self.error, targets.finder)
        _blank_out([*named, ("environment", os.environ)], self.secrets)
        if logging := sys.modules.get("logging"):
            logging.disable()  # no handler can write here, and each would report that at length
        sys.stdout = sys.stderr = printed = io.StringIO()
        code.borrow()

        def finish(last: Callable[[Secrets], str]) -> NoReturn:
            secrets = self._secrets_by_now()
            output = secrets.excerpt(printed.getvalue(), _OUTPUT).rstrip("\n")
            copy.answer("\n".join(filter(None, [output, last(secrets)])) or "(no output)")

        stopper = _Stopper(lambda why: finish(lambda _: f"Stopped: {why.replace('the heal', 'the probe')}."))
        if watch.monitor:
            watch.monitor.host = stopper
            watch.monitor.rest.rouse()
            watch.monitor.protect(targets)
        else:
            Monitor(targets, stopper).wake()
        try:
            memory.traced(code.heal)
        except MemoryError:
            finish(lambda _: f"The probe was ended: it needed more than {forking.MEMORY_LIMIT >> 20} MB.")
        except BaseException as error:
            raised = error
            finish(lambda secrets: f"Raised {stack.describe(raised, secrets)}")
        value = code.result.cell_contents
        is_silent = value is None and (printed.tell() or code.jump != "returning")
        finish(lambda secrets: "" if is_silent else values.shown(value, secrets, length=_OUTPUT))


@attrs.frozen
class _Stopper:
    """The monitor's host in a copy. The monitor knows a probe by its file name, and takes it for a heal."""

    finish: Callable[[str], NoReturn]
    blocked = Blocked

    def block(self, violation: Violation) -> BaseException:
        self.finish(violation.message)

    def latched(self) -> Violation | None:
        return None

    def is_calm(self) -> bool:
        return False


def is_code(path: str) -> bool:
    """What an import, a time zone or the monitor needs."""
    real = os.path.realpath(path)
    is_own = is_within(real, os.path.realpath(os.path.dirname(catalog.__file__)))
    return os.path.isfile(real) and (is_own or real.endswith((".py", ".pyc")) or f"{os.sep}zoneinfo{os.sep}" in real)


def _giving_its_value(text: str) -> str:
    tree = ast.parse(text)
    if isinstance(last := tree.body[-1], ast.Expr):
        tree.body[-1] = ast.copy_location(ast.Return(last.value), last)
    return ast.unparse(tree)


def _blank_out(named: list[tuple[str, Any]], secrets: Secrets) -> None:
    """Overwrite the secrets in the copy's memory. Redacting the output would miss one that was cut or reversed."""
    texts = values.texts_in(named, values.FAR)
    found = [(value, secrets.spans(values.text_of(value, 1 << 16))) for value, _ in texts]
    for value, spans in found:
        if type(value) is bytes or (type(value) is str and value.isascii()):
            first = id(value) + sys.getsizeof(value) - len(value) - 1
            for start, end in spans:
                if ctypes.string_at(first + start, 1).decode("latin-1") == values.text_of(value, end)[start]:
                    ctypes.memset(first + start, ord("*"), end - start)
