"""The policy in terms of live objects: which callables are sinks and sanitizers, and which code is whose."""

from __future__ import annotations

import contextlib
import os
import sys
import types
from collections.abc import Iterator
from typing import Any

from guardcore.sinks.policy import Sink

from .. import unobserved
from ..bytecode import peek
from ..library import catalog
from ..quiet import quietly
from ..source.targets import Targets
from . import callees
from .callees import Call
from .effects import Effects
from .heirs import Heirs
from .labels import HEAL
from .packages import Packages
from .shadow import Role

_GUARD = os.path.dirname(sys.modules["guardcore"].__file__ or "") + os.sep
#: Schedulers. What runs in which order is not covered, so their branches carry nothing.
_PLUMBING = (
    "asyncio.base_events.", "asyncio.events.", "asyncio.futures.", "asyncio.base_futures.", "asyncio.runners.",
    "asyncio.selector_events.BaseSelectorEventLoop.", "asyncio.unix_events._UnixSelectorEventLoop.",
    "asyncio.tasks._register_task", "asyncio.tasks._set_task_name", "asyncio.coroutines.", "selectors.",
    "_weakrefset.", "threading.Thread.", "threading.Condition.", "threading._", "threading.current_thread",
    "concurrent.futures.thread.ThreadPoolExecutor.", "concurrent.futures.thread._worker",
    "concurrent.futures.thread._python_exit", "contextlib._GeneratorContextManager.__exit__",
    "contextlib._AsyncGeneratorContextManager.__aexit__",
)  # fmt: skip
_PYTEST = ("_pytest.", "pluggy.")
#: Pure, apart from caches that change no later result.
_SUMMARIES = (
    "pathlib.PurePath.", "pathlib.Path.__new__", "pathlib.Path.__init__", "pathlib._abc.PurePathBase.", "re.", "abc.",
    "posixpath.join", "posixpath.normpath", "logging.Logger.isEnabledFor", "logging.Logger.findCaller", "typing.",
    "linecache.", "_strptime.", "encodings.search_function", "importlib._bootstrap", "_frozen_importlib", "zipimport.",
    "_collections_abc._check_methods",
)  # fmt: skip

#: They give their arguments back, change them, look inside them, or pass them to the program's code.
_HANDING_ON = tuple(
    f"typing.{name}"
    for name in """cast assert_type reveal_type final override no_type_check no_type_check_decorator NewType.__init__
    _BaseGenericAlias.__call__ get_type_hints _eval_type ForwardRef._evaluate evaluate_forward_ref""".split()
)


class Protected:
    def __init__(self, targets: Targets) -> None:
        self.targets = targets
        self._asked: dict[str, object] = {}
        self._by_identity: dict[int, tuple[object, tuple[str, ...]]] = {}
        self._modules = 0
        self._names: dict[int, tuple[types.CodeType, tuple[str, ...], Role]] = {}
        self._origins: dict[str, str] = {}
        self.packages = Packages(targets.finder, self.origin)
        self._effects: Effects | None = None
        self._heirs: Heirs | None = None

    def is_mentioned(self, text: str) -> bool:
        return self.packages.mention(text)

    def is_projects(self, scope: dict[str, Any]) -> bool:
        """Of a module's globals."""
        return type(path := dict.get(scope, "__file__")) is str and self.origin(path) == "project"

    def is_programs(self, path: str) -> bool:
        """The code in this file is the project's or an installed package's, so nothing is known of what it does."""
        return self.origin(path) in ("project", "installed")

    def stale(self) -> None:
        """A declared name has just been bound."""
        self._modules = 0

    def effects(self) -> Effects:
        self._effects = self._effects or Effects(self)
        return self._effects

    def heirs(self) -> Heirs:
        self._heirs = self._heirs or Heirs(self)
        return self._heirs

    def classes_changed(self) -> None:
        self._effects = self._heirs = None

    def let_go(self) -> None:
        self.classes_changed()
        self._by_identity = {key: (None, names) for key, (_, names) in self._by_identity.items()}

    def resolve(self, name: str) -> Any:
        """The object that a dotted name stands for now."""
        parts = name.split(".")
        for cut in range(len(parts), 0, -1):
            found = self._module(".".join(parts[:cut]))
            if found is not None:
                for part in parts[cut:]:
                    found = peek.stored(found, part) if found is not peek.ABSENT else found
                return found
        return peek.ABSENT

    def _computed(self, name: str) -> Any:
        """What a module's `__getattr__` gives. The program may have asked before, so there is no other way to know."""
        owner, _, last = name.rpartition(".")
        getter = peek.stored(module, "__getattr__") if (module := self._module(owner)) else None
        if name not in self._asked and type(getter) is types.FunctionType:
            with contextlib.suppress(Exception), quietly():
                self._asked[name] = thing = getter(last)
                if type(thing) is types.FunctionType and "<locals>" in thing.__qualname__:  # the next may be a new one
                    known = self._by_identity.get(id(thing.__code__), (None, ()))[1]
                    self._by_identity[id(thing.__code__)] = (thing.__code__, (*known, name))
        return self._asked.get(name, peek.ABSENT)

    def _module(self, name: str) -> Any:
        return sys.modules.get(name) or (sys.modules.get("__main__") if name == self._script_name else None)

    def _index(self) -> None:
        targets, main = self.targets, sys.modules.get("__main__")
        script = peek.stored(main, "__file__")
        self._script_name = targets.finder.module_name(os.path.realpath(script)) if type(script) is str else ""
        self._modules = len(sys.modules)
        for name in (*targets.sinks, *targets.sanitizers):
            thing = self.resolve(name)
            if thing is peek.ABSENT and any(not sink.pack for sink in targets.sinks.get(name, ())):
                thing = self._computed(name)
            if peek.is_exactly(thing, (staticmethod, classmethod, types.MethodType)):
                thing = thing.__func__
            known = self._by_identity.get(id(thing), (thing, ()))[1]
            # A sanitizer is the code that was declared, and a native method is shared by all subclasses.
            by_name = name in targets.sanitizers and self._by_identity and self._settled
            if callable(thing) and name not in known and not by_name and type(thing) is not types.MethodDescriptorType:
                self._by_identity[id(thing)] = (thing, (*known, name))
        self._settled = True

    _script_name, _settled = "", False

    def origin(self, path: str) -> str:
        """`project`, `installed`, `stdlib`, `guard` or `heal`."""
        if path not in self._origins:
            finder, real = self.targets.finder, os.path.realpath(path)
            if path == HEAL or path.startswith((_GUARD, "<frozen ")):
                found = "heal" if path == HEAL else "guard" if path.startswith(_GUARD) else "stdlib"
            elif path.startswith("<attrs generated") and " guardcore." in path:
                found = "guard"
            elif finder.in_stdlib(real):
                found = "stdlib"
            else:
                located = finder.find(finder.module_name(real).partition(".")[0]) if path.endswith(".py") else None
                own = (
                    finder.in_roots(real) and not path.startswith("<") and (not located or located.origin == "project")
                )
                found = "project" if own else "installed"
            self._origins[path] = found
        return self._origins[path]

    def _known(self, code: types.CodeType, scope: dict[str, Any]) -> tuple[types.CodeType, tuple[str, ...], Role]:
        if id(code) not in self._names:
            origin, name = self.origin(code.co_filename), f"{dict.get(scope, '__name__')}.{code.co_qualname}"
            names = [name, catalog.canonical(name)]
            if origin in ("project", "installed") and code.co_filename.endswith(".py"):
                names.append(
                    f"{self.targets.finder.module_name(os.path.realpath(code.co_filename))}.{code.co_qualname}"
                )
            self._names[id(code)] = (code, tuple(dict.fromkeys(names)), _role(origin, names, code))
        return self._names[id(code)]

    def role(self, code: types.CodeType, scope: dict[str, Any]) -> Role:
        return self._known(code, scope)[2]

    def is_library(self, code: types.CodeType, scope: dict[str, Any]) -> bool:
        """A summary that calls it stands for it too."""
        origin = self.origin(code.co_filename)
        return origin == "stdlib" or (origin == "installed" and self.code_names(code, scope)[0].startswith(_PYTEST))

    def code_names(self, code: types.CodeType, scope: dict[str, Any]) -> tuple[str, ...]:
        return self._known(code, scope)[1]

    def class_names(self, cls: type) -> Iterator[str]:
        for each in peek.mro(cls):
            name = peek.class_name(each)
            yield from (name, catalog.canonical(name), name.replace("__main__", self._script_name, 1))

    def declared(self, call: Call) -> list[str]:
        """The names in the policy that this call stands for."""
        if self._modules != len(sys.modules):
            self._index()
        function, targets = call.function, self.targets
        parts = (function, *call.wrappers, *([function.__code__] if type(function) is types.FunctionType else []))
        found = [name for each in parts for name in self._by_identity.get(id(each), (0, ()))[1]]
        receiver = call.find(0)[0]
        if type(function) is types.FunctionType:
            names, last = list(self.code_names(function.__code__, function.__globals__)), function.__name__
            is_method = function.__code__.co_argcount or function.__code__.co_flags & 4
        elif peek.is_a(function, type):
            names, last, is_method = list(self.class_names(function)), "", False
        else:
            names, last, is_method = [call.name], call.name.rpartition(".")[2], call.owner is not None
        cleaning = [each for name in names for each in targets.by_name.get(name, ())]
        makers = (targets.by_name.get(name.partition(".<locals>.")[0], ()) for name in names if "<locals>" in name)
        # A sink may be a decorator, whose wrapper does the work.
        overridden = [
            each for made in makers for each in made if any(not (sink.pack or sink.args) for sink in self.sinks([each]))
        ]
        if is_method and is_console(receiver):
            return [*targets.by_name.get(f"sys._Console.{last}", ())]
        if is_method and last in targets.last_names and receiver is not peek.ABSENT:
            classes = [type(receiver), *([receiver] if peek.is_a(receiver, type) else [])]
            for cls in (each for each in classes if peek.class_attribute(each, last) is not peek.ABSENT):
                inherited = (targets.by_name.get(f"{name}.{last}", ()) for name in self.class_names(cls))
                overridden += [name for names in inherited for name in names if name in targets.sinks]
        return list(dict.fromkeys([*found, *cleaning, *overridden]))

    def has_native_sink(self, cls: type, name: str) -> bool:
        if cls is dict or cls is list or type(peek.class_attribute(cls, name)) is not types.WrapperDescriptorType:
            return False
        return any(f"{each}.{name}" in self.targets.by_name for each in self.class_names(cls))

    def sinks(self, names: list[str]) -> list[Sink]:
        return [sink for name in names for sink in self.targets.sinks.get(name, ())]

    def state(self, owner: object, name: str) -> list[Sink]:
        """The protected state that this attribute is."""
        entries = self.targets.state.get(name)
        if not entries:
            return []
        if self._modules != len(sys.modules):
            self._index()
        if peek.is_a(owner, types.ModuleType):
            module = str(peek.stored(owner, "__name__"))
            names = [module, self._script_name if module == "__main__" else ""]
        else:
            names = list(self.class_names(owner if peek.is_a(owner, type) else type(owner)))  # type: ignore[arg-type]
        keys = {key for each in names for key in self.targets.by_name.get(each, ())}
        return [
            sink
            for sink, key in entries
            if key in keys or (key.startswith("owner") and self.resolve(sink.name.rpartition(".")[0]) is owner)
        ]

    def checks_in(self, value: object, marks: Any) -> list[Sink]:
        if peek.is_exactly(value, (staticmethod, classmethod)):
            value = value.__func__  # type: ignore[attr-defined]
        if not callable(value):
            return []
        call = Call(value, None, [], {})
        call.unwrap(marks)
        return [sink for sink in self.sinks(self.declared(call)) if sink.kind == "check"]


def _role(origin: str, names: list[str], code: types.CodeType) -> Role:
    if names[0].startswith("guardcore._runtime.decorating."):  # the program's arguments and results pass through it
        return "traced"
    if names[0].startswith("_pytest.assertion.rewrite._"):  # they only word the message of a failed `assert`
        return "summary"
    if origin != "project" and names[0].startswith(unobserved.runners):
        return "plumbing"
    if origin != "stdlib":
        return "heal" if origin == "heal" else "guard" if origin == "guard" else "traced"
    if names[0].startswith(_PLUMBING):
        return "plumbing"
    row = catalog.model(names[-1])
    pure = row and row.returns in ("scalar", "list", "data") and not (row.state or row.changes or row.reads)
    pure = pure and row and not (row.writes_files or row.calls) and not names[0].startswith(("subprocess.", "http."))
    suspends = code.co_flags & 0x2A0 or names[0] in _HANDING_ON
    return "summary" if (pure or names[-1].startswith(_SUMMARIES)) and not suspends else "traced"


def is_console(stream: object) -> bool:
    """The program's standard output or error, as long as it has not been pointed at something of its own."""
    for console in (sys.__stdout__, sys.__stderr__):
        if stream is console or (console is not None and stream is console.buffer):
            return True
    return callees.class_name(type(stream)).startswith("_pytest.capture.")
