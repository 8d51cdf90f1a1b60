"""Inside a run of the user's command: records protected operations, and ends the run at one that leaves the copy."""

from __future__ import annotations

import atexit
import builtins
import json
import os
import pathlib
import pickle
import re
import sys
import threading
import types
from typing import Any, NoReturn

import attrs

from .._runtime import fence
from ..sinks import loading
from ..sinks.policy import Policy, Sink
from ..taint.bytecode import listing, memory, peek
from ..taint.library import catalog
from ..taint.monitor import callees
from ..taint.monitor.callees import Call
from ..taint.monitor.protected import Protected, is_console
from ..taint.source.finder import Finder
from ..taint.source.targets import Targets
from . import contrast

SETTINGS = "GUARDCORE_WITNESS"
_MAX_OPERATIONS = 20_000
#: Packs whose operations stay in the process, or meet the fence before they leave the copy.
_CONTAINED_PACKS = ("deletes", "writes", "code", "integrity", "disclosure")
_CONTAINED = (
    "sqlite3.", "os._Environ.", "os.putenv", "os.unsetenv", "os.chdir", "os.fchdir", "os.umask", "contextlib.chdir",
    "socket.socket.send",
)  # fmt: skip
_PAST_THE_FENCE = ("os.mkfifo", "os.mknod", "fcntl.ioctl", "dbm.open", "multiprocessing.shared_memory.")
_OTHER_DATABASE = re.compile(r"\b(attach|vacuum)\b", re.IGNORECASE)
_SEEN = (types.FunctionType, types.BuiltinFunctionType, types.MethodDescriptorType)


@attrs.frozen
class Settings:
    policy: Policy
    roots: tuple[str, ...]
    script: str
    #: What the run may change, and the file for what it did.
    folder: str
    log: str


class Witness:
    def __init__(self, settings: Settings) -> None:
        self._policy = settings.policy
        self._packs = {sink.name: sink.pack for name in ("default", "disclosure") for sink in loading.pack(name).sinks}
        every = attrs.evolve(settings.policy, sinks=(*settings.policy.sinks, *loading.pack("default").sinks))
        self._targets = Targets(every, Finder(settings.roots, list(map(os.path.realpath, sys.path))), settings.script)
        self._declared = set(settings.policy.sinks)
        self._protected = Protected(self._targets)
        self._log = os.open(settings.log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._known: dict[object, list[str]] = {}
        self._modules = self._operations = 0
        self._is_healed = False

    def start(self, folder: str) -> None:
        memory.layout()
        self._write(event="started")
        vars(builtins)[contrast.HELPER] = types.SimpleNamespace(healing=self._healing, **contrast.WAYS)
        atexit.register(self._note_state)
        fence.erect(folder, self._at_the_fence)
        threading.setprofile(self._on_event)
        sys.setprofile(self._on_event)
        sys.addaudithook(self._on_audit)

    def _healing(self) -> None:
        if not self._is_healed:
            self._is_healed = True
            self._write(event="healed")

    def _write(self, **entry: object) -> None:
        os.write(self._log, json.dumps(entry).encode() + b"\n")

    def _end(self, why: str) -> NoReturn:
        try:
            self._write(event="ended", why=why)
        finally:
            os._exit(77)

    def _at_the_fence(self, event: str, arguments: tuple[Any, ...]) -> NoReturn:
        shown = f"{event}({', '.join(map(described, arguments[:2]))})"
        self._end(f"`{shown}`, which would act outside the copy")

    def _on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        starts_thread = event == "_thread.start_new_thread"
        if (event == "sys.setprofile" or starts_thread) and sys._getframe(1).f_globals.get("__name__") != "threading":
            self._end(f"`{event}`, after which protected operations could not be seen")

    def _on_event(self, frame: types.FrameType, event: str, argument: Any) -> None:
        try:
            if event == "call":
                self._entered(frame)
            elif event == "c_call":
                self._called(frame, argument)
        except BaseException as error:  # Python would go on without a profiler
            self._end(f"a fault of the guard: {type(error).__name__}: {error}")

    def _names(self, key: object, function: Any, receiver: object) -> list[str]:
        if self._modules != len(sys.modules):
            self._modules, self._known = len(sys.modules), {}
            self._check_visible()
        if key not in self._known or receiver is not peek.ABSENT:
            made = Call(function, None, [(receiver, None)] if receiver is not peek.ABSENT else [], {})
            if not peek.is_a(function, (types.FunctionType, type)):
                made.owner, made.name = callees.describe(function)
            self._known[key] = self._protected.declared(made)
        return self._known[key]

    def _check_visible(self) -> None:
        for name in (each for each in self._targets.sinks if each not in self._packs):
            found = self._protected.resolve(name)
            is_hidden = peek.is_a(found, type) and peek.is_native_class(found) and not callees.is_standard(name)
            if is_hidden or "cython" in type(found).__name__:
                self._end(f"the import of `{name}`, a compiled sink whose calls cannot be seen")

    def _entered(self, frame: types.FrameType) -> None:
        code = frame.f_code
        if not code.co_flags & 1 or code.co_filename.startswith("<frozen importlib"):  # no function
            return
        is_method = code.co_argcount and (code.co_name in self._targets.last_names or code.co_name == "__init__")
        receiver = frame.f_locals.get(code.co_varnames[0], peek.ABSENT) if is_method else peek.ABSENT
        if code.co_name == "__init__" and is_method:
            names = self._names(id(type(receiver)), type(receiver), peek.ABSENT)
        else:
            names = self._names(code, memory.function_of(frame), receiver)
        if names:
            given = {name: frame.f_locals.get(name) for name in code.co_varnames[: callees.parameter_count(code)]}
            self._operation(names, given, frame.f_back)

    def _called(self, frame: types.FrameType, function: Any) -> None:
        receiver = getattr(function, "__self__", None)
        is_method = receiver is not None and not peek.is_a(receiver, types.ModuleType)
        if is_method and function.__name__ not in self._targets.last_names:
            return
        names = self._names(
            (function.__name__,) if is_method else function, function, receiver if is_method else peek.ABSENT
        )
        if names and not frame.f_code.co_filename.startswith("<frozen importlib"):
            op = listing.of(frame.f_code).at[frame.f_lasti]
            values = memory.slots(frame, op.depth - op.pops, op.depth) if op.kind == "call" else []
            keywords = values.pop() if op.name == "CALL_KW" else op.names if values else ()
            values = [each for each in values if each is not memory.NULL and each is not receiver][1:]
            labels = [*range(len(values) - len(keywords)), *keywords]
            given = ({"self": receiver} if is_method else {}) | dict(zip(labels, values, strict=True))
            self._operation(names, given, frame, is_complete=op.kind == "call")

    def _operation(
        self, names: list[str], given: dict[Any, Any], caller: types.FrameType | None, *, is_complete: bool = True
    ) -> None:
        sinks = self._protected.sinks(names)
        while caller and self._protected.origin(caller.f_code.co_filename) != "project":
            caller = caller.f_back
        own = self._protected.code_names(caller.f_code, caller.f_globals) if caller else ()
        exempt = {
            name
            for name, exemptions in self._targets.exemptions.items()
            for within in (each for _, found in exemptions for each in found)
            if any(each == within or each.startswith(f"{within}.<locals>.") for each in own)
        }
        if self._is_healed and (exempt or any(name in self._targets.sanitizers for name in names)):
            self._write(event="excused")
        for sink in (each for each in dict.fromkeys(sinks) if each in self._declared and each.name not in exempt):
            # What a test runner does for itself is no part of the program.
            if self._is_healed and (caller or threading.current_thread() is not threading.main_thread()):
                self._record(sink.name, self._shown(sink, given))
        for sink in sinks:
            if not self._is_contained(sink, given, is_complete):
                self._end(f"`{self._shown(sink, given)}`, which may act outside the copy")

    def _is_contained(self, sink: Sink, given: dict[Any, Any], is_complete: bool) -> bool:
        name = catalog.canonical(sink.name)
        if name.startswith("sqlite3.") and "execute" in name:
            texts = [each for each in given.values() if isinstance(each, str)]
            return is_complete and not any(map(_OTHER_DATABASE.search, texts[:1]))
        is_known = self._packs.get(name, self._packs.get(sink.name)) in _CONTAINED_PACKS or name.startswith(_CONTAINED)
        return sink.kind == "check" or (is_known and not name.startswith(_PAST_THE_FENCE))

    def _shown(self, sink: Sink, given: dict[Any, Any]) -> str:
        parameters = self._targets.parameters.get(sink.name)
        named = {
            parameters.positional[key]
            if parameters and isinstance(key, int) and key < len(parameters.positional)
            else key: value
            for key, value in given.items()
        }
        wanted = {key: value for key, value in named.items() if key in sink.args} or named
        parts = (f"{f'{key}=' * isinstance(key, str)}{described(value)}" for key, value in wanted.items())
        return f"{sink.name}({', '.join(parts)})"

    def _record(self, sink: str, shown: str) -> None:
        self._operations += 1
        if self._operations > _MAX_OPERATIONS:
            self._end(f"more than {_MAX_OPERATIONS:,} protected operations")
        self._write(event="operation", sink=sink, shown=shown)

    def _note_state(self) -> None:
        for sink in (each for each in self._policy.sinks if each.kind == "state" and not each.pack and self._is_healed):
            if (value := self._protected.resolve(sink.name)) is not peek.ABSENT:
                self._write(event="state", sink=sink.name, shown=f"{sink.name} = {described(value)}")


def described(value: Any, depth: int = 4) -> str:
    """The same in every run, and without running any of the program's code."""
    if value is None or type(value) in (bool, float, complex, str, bytes) or type(value) is type(pathlib.Path()):
        return repr(value)[:10_000]
    if type(value) is int:
        return repr(value) if abs(value) < 1 << 256 else hex(value)[:10_000]
    name = peek.class_name(value if isinstance(value, type) else type(value)).rpartition(".")[2]
    if peek.is_exactly(value, (types.FunctionType, types.BuiltinFunctionType)):
        return str(getattr(value, "__qualname__", name))
    if not depth or peek.is_a(value, (type, types.ModuleType)) or is_console(value):
        return name
    for kind, brackets in ((list, "[]"), (tuple, "()"), (set, "{}"), (frozenset, "{}"), (dict, "{}")):
        if peek.is_a(value, kind):
            members = list(dict.items(value) if isinstance(value, dict) else kind.__iter__(value))[:100]
            parts = [
                ": ".join(described(part, depth - 1) for part in (each if kind is dict else [each])) for each in members
            ]
            return brackets[0] + ", ".join(sorted(parts) if kind in (set, frozenset) else parts) + brackets[1]
    if peek.is_a(value, str) or peek.class_name(type(value)).startswith(("decimal.", "datetime.", "fractions.")):
        return str.__repr__(value) if isinstance(value, str) else repr(value)
    if callees.is_standard(callees.class_name(type(value))) and not isinstance(value, types.SimpleNamespace):
        return name
    fields = list(peek.attributes_of(value).items())[:50]
    return f"{name}({', '.join(f'{key}={described(each, depth - 1)}' for key, each in fields)})"


def start() -> None:
    with open(os.environ[SETTINGS], "rb") as file:
        settings: Settings = pickle.load(file)
    Witness(settings).start(settings.folder)
