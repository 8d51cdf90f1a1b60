"""`guardcore run`: start a program as `python` would, with its statements wrapped."""

from __future__ import annotations

import atexit
import builtins
import contextlib
import importlib.machinery
import os
import runpy
import sys
import threading
import types
from collections.abc import Callable
from typing import Any

from .. import _environment
from .._verdict import Verdict
from ..sinks.errors import InputError
from ..taint.source.finder import Finder
from . import arming, imports, pause, wrapping
from .pause import Statement
from .session import Fixed, Healer, Session, real_path
from .stopping import STOPPED, Stopping


class Launch(Session):
    def __init__(
        self, healer: Healer | Fixed, at: str | None, sinks: Any, mode: str, roots: Any, *, dry_run: bool
    ) -> None:
        super().__init__(healer, sinks, mode, roots, dry_run=dry_run)
        self._at = _position(at, self.roots) if at is not None else None
        self._stopping = Stopping()

    def prepare(self, words: list[str], *, is_module: bool) -> Callable[[], object]:
        name, path = words[0], os.path.abspath(words[0])
        if not is_module and not os.path.exists(path):
            raise InputError(f"the program does not exist: {name}")
        is_script = not is_module and not os.path.isdir(path) and not path.endswith((".zip", ".pyz"))
        try:
            data = _read(path) if is_script else b""
        except OSError as error:
            raise InputError(f"the program {name} cannot be read: {error.strerror}") from None
        self.script = os.path.realpath(path) if is_script else ""
        first = os.getcwd() if is_module else os.path.dirname(self.script) if is_script else path
        self._imports = imports.Apart(first, self._wish)
        self._search_first = first
        self.validate()
        sys.argv[:] = ["-m" if is_module else name, *words[1:]]
        # Kept, or the interpreter would free the module that started the guard.
        self._own_main, main = sys.modules["__main__"], types.ModuleType("__main__")
        vars(main).update(__builtins__=builtins, **({"__annotations__": {}} if sys.version_info < (3, 14) else {}))
        sys.modules["__main__"], scope = main, vars(main)
        self._imports.hand_over()
        arming.arm(self, self._wish)
        if not is_script:
            return lambda: runpy._run_module_as_main(name if is_module else "__main__", is_module)  # type: ignore[attr-defined]
        scope.update(__file__=path, __cached__=None, __loader__=importlib.machinery.SourceFileLoader("__main__", path))
        return lambda: exec(arming.script_code(data, path), scope)

    def finder(self) -> Finder:
        found = super().finder()
        return Finder(found.roots, list(dict.fromkeys([self._search_first, *found.search_path])))

    def _wish(self, path: str) -> bool | int:
        if self._at:
            return self._at[1] if path == self._at[0] else False
        return path == self.script or self.in_roots(path)

    def run(self, program: Callable[[], object]) -> int:
        pause.everywhere.append(self)
        pause.endings.append(self._stopping.block)
        atexit.register(self._at_exit)
        status: Any = 0
        escaped = None
        try:
            program()
        except SystemExit as end:
            status = end.code
        except BaseException as error:
            status = error if isinstance(error, KeyboardInterrupt) else 1
            escaped = _without_launcher(error)
        del program
        if escaped is not None:
            _report(escaped)
            del escaped
        elif status is not None and not isinstance(status, int):
            print(status, file=sys.stderr)
            status = 1
        threading._shutdown()  # type: ignore[attr-defined]
        if self._stopping.refused:
            status = STOPPED
        elif isinstance(status, KeyboardInterrupt):  # the interpreter then ends itself with the signal
            sys.excepthook = lambda *_: None
            raise status
        self._stopping.status = int(status or 0)
        return self._stopping.status

    def _at_exit(self) -> None:
        """Runs after the program's own exit handlers."""
        if self._stopping.refused and self._stopping.status != STOPPED:
            self._stopping.exit()
        self._offered.clear()
        watching = sys.modules.get(f"{__package__}.watching")
        if watching and watching.watch.monitor:
            watching.watch.monitor.let_go()

    def is_site(self, statement: Statement) -> bool:
        wish = self._wish(real_path(statement.frame.f_code.co_filename))
        return wish is True or (bool(wish) and self._at is not None and statement.line in self._at[2])

    def _import(self, module: str) -> Any:
        with self._imports.own() as is_shadowed:
            if is_shadowed and module == "treatment":  # later it would find the program's files
                importlib.import_module("networkx")
            return super()._import(module)

    def left_unhealed(self, error: BaseException, reason: str, verdict: Verdict | None) -> None:
        self._stopping.refuse(
            reason, [each for each in verdict.findings if each.message == reason] if verdict is not None else []
        )

    def heal_failed(self, error: BaseException, reason: str) -> None:
        self._stopping.say(f"guardcore: {reason}")


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _position(at: str, roots: tuple[str, ...]) -> tuple[str, int, set[int]]:
    """The file, the line, and the first lines of the statements that it means."""
    name, path, line = _environment.position(at, roots)
    try:
        lines = wrapping.sites(_read(path), line)
    except (SyntaxError, ValueError, OSError) as error:
        raise InputError(f"the site's file cannot be read as Python: {error}") from None
    if not lines:
        raise InputError(f"there is no statement that can fail at {name}:{line}")
    return path, line, lines


def _without_launcher(error: BaseException) -> BaseException:
    entry = error.__traceback__
    while entry and entry.tb_frame.f_globals.get("__name__", "").startswith("guardcore."):
        entry = entry.tb_next
    return error.with_traceback(entry)


def _report(error: BaseException) -> None:
    vars(sys).update(last_type=type(error), last_value=error, last_traceback=error.__traceback__, last_exc=error)
    try:
        sys.excepthook(type(error), error, error.__traceback__)
    except Exception as fault:
        with contextlib.suppress(Exception):
            print("Error in sys.excepthook:", file=sys.stderr)
            sys.__excepthook__(type(fault), _without_launcher(fault), fault.__traceback__)
            print("\nOriginal exception was:", file=sys.stderr)
            sys.__excepthook__(type(error), error, error.__traceback__)
