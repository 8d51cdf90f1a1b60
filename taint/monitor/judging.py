"""Where the running program meets the policy."""

from __future__ import annotations

import inspect
import sys
import types
from typing import TYPE_CHECKING, Any, NoReturn

from guardcore.sinks.policy import Sink

from ..bytecode import peek
from ..library import catalog
from . import callees, guarded_state, marks, members
from .callees import Argument, Call
from .labels import Label, Stop, Violation, first
from .marks import Mark
from .shadow import Context, Shadow, Watch

if TYPE_CHECKING:
    from .engine import Monitor

_KINDS = {"call": "sink", "check": "check", "state": "protected state"}
#: Library code whose sinks act on a clean target that the heal did not ask for.
_HOUSEKEEPING = (
    "dataclasses._create_fn", "dataclasses._FuncBuilder.", "collections.namedtuple", "attr._make.", "annotationlib.",
    "asyncio.selector_events.BaseSelectorEventLoop._write_to_self", "logging.StreamHandler.",
    "logging.FileHandler.emit", "logging.handlers.BaseRotatingHandler.",
    "logging.handlers.RotatingFileHandler.doRollover", "ast.",
    "logging.handlers.TimedRotatingFileHandler.doRollover", "warnings._showwarnmsg_impl",
    "_py_warnings._showwarnmsg_impl", "pickle.whichmodule", "encodings.", "tempfile._get_default_tempdir",
    "socket.socketpair", "typing.ForwardRef._evaluate",
)  # fmt: skip
#: These evaluate an annotation that was written as a text, which is no housekeeping if that text is healed.
_FORWARD = ("typing.ForwardRef._evaluate", "annotationlib.ForwardRef.evaluate")
_PRINTING = (".print", ".print_list", ".print_exception")
_IMPORT_SYSTEM = ("modules", "path", "meta_path", "path_hooks", "path_importer_cache")
_FIRST_OR_SECOND = {"database": 0, "mode": 1}

UNFOLLOWED = "healed state decides which special methods an object has, and their calls cannot be followed"


def stop(shadow: Shadow, rule: str, message: str, label: Label | None, sink: Sink | None = None) -> NoReturn:
    end = Label(label, shadow.frame.f_code.co_filename, shadow.op.line or shadow.frame.f_lineno or 0, message)
    raise Stop(Violation(rule, message, end.path(), sink.name if sink else None))


def what(sink: Sink) -> str:
    return f"the {_KINDS[sink.kind]} `{sink.name}`"


def judge(monitor: Monitor, shadow: Shadow, sink: Sink, data: Label | None, control: Label | None = None) -> None:
    """The operation is about to take place."""
    monitor.refuse_if_latched()
    if healing := shadow.context.healing:
        rule, verb = ("heal-writes-state", "writes") if sink.kind == "state" else ("heal-calls-sink", "calls")
        stop(shadow, rule, f"the heal {verb} {what(sink)}", healing, sink)
    if data:
        stop(shadow, "healed-data", f"healed state reaches {what(sink)}", data, sink)
    if control := control or shadow.runs:
        verb = "is written" if sink.kind == "state" else "runs"
        stop(shadow, "healed-control", f"healed state decides whether {what(sink)} {verb}", control, sink)


def is_exempt(monitor: Monitor, shadow: Shadow, sink: Sink) -> bool:
    if shadow.context.lifted:
        return True
    exemptions, protected = monitor.targets.exemptions.get(sink.name), monitor.protected
    frame: types.FrameType | None = shadow.frame
    while exemptions and frame and protected.origin(frame.f_code.co_filename) != "project":
        frame = frame.f_back
    if not exemptions or frame is None or shadow.context.healing:
        return False
    own = protected.code_names(frame.f_code, frame.f_globals)
    within = [name for _, names in exemptions for name in names]
    return any(each == name or each.startswith(f"{name}.<locals>.") for each in own for name in within)


def is_housekeeping(monitor: Monitor, shadow: Shadow) -> bool:
    frame = shadow.frame
    if shadow.role == "summary" or monitor.protected.origin(frame.f_code.co_filename) == "project":
        return shadow.role == "summary"
    name = monitor.protected.code_names(frame.f_code, frame.f_globals)[0]
    if name == "logging.FileHandler._open" and frame.f_back:
        return frame.f_back.f_code.co_name != "__init__"
    return name.startswith(_HOUSEKEEPING) or (name.startswith("traceback.") and not name.endswith(_PRINTING))


def _runs_healed_text(monitor: Monitor, shadow: Shadow, call: Call) -> bool:
    name = monitor.protected.code_names(shadow.frame.f_code, shadow.frame.f_globals)[0]
    return name in _FORWARD and bool(call.find(0, "source")[1])


def enter(monitor: Monitor, shadow: Shadow, call: Call, names: list[str]) -> tuple[Context, list[Sink]]:
    """Judge a call of something that the policy names. Gives the callee's context, and the sinks that hold."""
    outer = shadow.context
    sinks = [sink for sink in monitor.protected.sinks(names) if not _is_harmless(monitor, sink, call)]
    is_default = bool(sinks) and all(sink.pack for sink in sinks)
    if is_default and is_housekeeping(monitor, shadow) and not _runs_healed_text(monitor, shadow, call):
        return Context(outer.healing, True, outer.watches), []
    if any(is_exempt(monitor, shadow, sink) for sink in sinks):
        monitor.refuse_if_latched()
        return Context(outer.healing, True, outer.watches), []
    watches = []
    for sink in sorted(sinks, key=lambda sink: (sink.kind != "check", sink.name != call.name)):
        inputs = [each for name in sink.args for each in _arguments(monitor, sink, call, name)] or _all(monitor, call)
        data = call.spread or first(label for _, label in inputs) or monitor.marks.holds(value for value, _ in inputs)
        if sink.kind == "call" and sink.args and not sink.pack:
            things = list(marks.reachable((value for value, _ in inputs), deep=True))
            things += marks.reachable(marks.namespaces(things), deep=True)
            data = data or first(map(monitor.marks.on, things))
            watches.append(Watch(sink))
            watches[-1].through = frozenset(map(id, things))
        judge(monitor, shadow, sink, data or monitor.outside.needed_by(sink, call), call.label)
        if sink.kind == "check" or not (sink.pack or sink.args):
            watches.append(Watch(sink, is_handed=bool(sink.args)))
    if any(name in monitor.targets.sanitizers for name in names) and not call.label:
        has_receiver = any(monitor.targets.sanitizers.get(name) for name in names)
        forgiven = list(marks.reachable(call.values()[has_receiver:], deep=True))
        is_handed = shadow.writes or call.labelled() or any(map(monitor.marks.on, forgiven))
        watches.append(Watch(None, frozenset(map(id, forgiven)), is_handed=bool(is_handed)))
    return Context(outer.healing, False, (*outer.watches, *watches)), sinks


def _all(monitor: Monitor, call: Call) -> list[Argument]:
    if type(call.function) is not types.FunctionType:
        return call.all()
    return [
        *call.all(),
        *(each for bound in callees.bind(call.function, call, monitor.marks).values() for each in bound),
    ]


def _arguments(monitor: Monitor, sink: Sink, call: Call, name: str) -> list[Argument]:
    """What the call gives for that parameter. All of it, if that cannot be told."""
    is_class = peek.is_a(call.function, type)
    function = next(iter(callees.constructors(call.function)), None) if is_class else call.function
    if type(function) is types.FunctionType:
        code = function.__code__
        if name in code.co_varnames[: callees.parameter_count(code)]:
            bound = callees.bind(function, call, monitor.marks, is_class)
            return bound.get(code.co_varnames.index(name)) or [(peek.ABSENT, None)]
        if not code.co_flags & inspect.CO_VARARGS:
            return _all(monitor, call)
    declared = monitor.targets.parameters.get(sink.name)
    if declared and name in (*declared.positional, *declared.keyword_only):
        return [call.find(declared.positional.index(name) if name in declared.positional else -1, name)]
    return [call.find(_FIRST_OR_SECOND[name], name)] if sink.pack and name in _FIRST_OR_SECOND else call.all()


def _is_harmless(monitor: Monitor, sink: Sink, call: Call) -> bool:
    for name, harmless in sink.unless if not call.spread else ():
        given = _arguments(monitor, sink, call, name)
        unset = (peek.ABSENT, None)
        if all(not label and (value in harmless if type(value) is str else value in unset) for value, label in given):
            return True
    return False


def read(monitor: Monitor, shadow: Shadow, mark: Mark | None, label: Label) -> None:
    """Healed state is read from the heap or from outside the process."""
    for watch in shadow.context.watches:
        is_foreign = (label.serial < watch.since or not watch.is_handed) and watch.through is None
        if is_foreign and (mark is None or id(mark.thing) not in watch.forgiven):
            if watch.sink:
                stop(shadow, "healed-data", f"{what(watch.sink)} reads healed state", label, watch.sink)
            watch.read = label


def watch_further(shadow: Shadow, owners: list[Any]) -> None:
    """A frame starts inside a sink. `owners` are its function, and its generator if it has one."""
    outer = shadow.context
    own = (each for each in outer.watches if each.through and not each.through.isdisjoint(map(id, owners)))
    if watches := [Watch(each.sink) for each in own]:
        shadow.context = Context(outer.healing, outer.lifted, (*outer.watches, *watches))


def before_store(
    monitor: Monitor, shadow: Shadow, owner: object, name: str, value: Argument, *, guard: bool = True
) -> None:
    """An attribute or a module's variable is about to be written or deleted."""
    protected, targets = monitor.protected, monitor.targets
    if name in targets.last_names:
        protected.stale()
    if targets.checks_named and (label := value[1] or shadow.writes):
        replacing(monitor, shadow, peek.stored(owner, name), label)
    for sink in protected.state(owner, name):
        if not is_exempt(monitor, shadow, sink):
            judge(monitor, shadow, sink, value[1] or monitor.marks.holds([value[0]]))
        if guard:
            guarded_state.guard(monitor, sink, owner, name, value[0])


def is_unfollowed(monitor: Monitor, file: str, owner: object, name: str, values: list[Any]) -> bool:
    """The program's code in that file changes special methods, and not those of a class that is healed as a whole."""
    return (
        members.changes_behaviour(owner, name, values)
        and monitor.protected.origin(file) == "project"
        and not monitor.marks.attribute(owner if peek.is_a(owner, type) else type(owner), "__module__")
    )


def replacing(monitor: Monitor, shadow: Shadow, old: object, label: Label) -> None:
    for sink in monitor.protected.checks_in(old, monitor.marks):
        stop(shadow, "replaced-check", f"{what(sink)} is replaced", label, sink)


def heal_reaches(monitor: Monitor, shadow: Shadow, value: object) -> None:
    """The rules of the subset that depend on what a name holds."""
    if type(value) is types.MethodType:
        value = value.__func__
    if type(value) is types.FunctionType:
        standard = monitor.protected.origin(value.__code__.co_filename) in ("stdlib", "guard")
        name = catalog.canonical(callees.function_name(value)) if standard else ""
    elif peek.is_a(value, types.ModuleType):
        name = str(peek.stored(value, "__name__"))
        name = "" if catalog.is_partly_allowed(name) else name
    elif peek.is_a(value, (types.FrameType, types.CodeType)):
        name = "sys._getframe"
    elif peek.is_exactly(value, (dict, list)):
        name = next((f"sys.{each}" for each in _IMPORT_SYSTEM if vars(sys).get(each) is value), "")
    else:
        name = callees.describe(value)[1] if callable(value) and value is not types.SimpleNamespace else ""
    if rule := catalog.forbidden(name):
        stop(shadow, rule, f"the heal reaches `{name.removeprefix('builtins.')}`, which a heal may not use", None)


def heal_calls_native(monitor: Monitor, shadow: Shadow, call: Call) -> None:
    top = call.name.partition(".")[0]
    if shadow.role == "heal":
        literal = shadow.code.ops[: shadow.op.index]
        name = call.find(1)[0]
        if call.name in ("builtins.getattr", "builtins.setattr", "builtins.delattr") and not (
            any(op.kind == "constant" and op.value is name for op in literal)
            and any(op.kind == "load_name" and op.value == call.name[len("builtins.") :] for op in literal)
        ):
            stop(shadow, "reflection", "the heal reaches an attribute by a computed name", None)
        if call.name == "builtins.type" and len(call.arguments) > 1:
            stop(shadow, "definition", "the heal makes a class with `type`", None)
    if top not in sys.stdlib_module_names and top not in monitor.targets.policy.trust and not catalog.model(call.name):
        message = f"the heal calls `{call.name}`, native code that has no model"
        stop(shadow, "untrusted-native-call", message, shadow.context.healing)


def heal_imports(monitor: Monitor, shadow: Shadow, name: str) -> None:
    location = monitor.targets.finder.find(name.partition(".")[0])
    if name not in sys.modules and not (catalog.is_pure(name) and location and location.origin == "stdlib"):
        message = f"the heal imports `{name}`, which is not a pure standard module and which the program has not loaded"
        stop(shadow, "import", message, None)
