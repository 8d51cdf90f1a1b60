"""State outside the process: files and databases, the environment, the working folder.

Files are told apart by the last part of their name, since one file has many paths.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from .. import attributes, calls, control, modules, operators, reading
from ..args import Args
from ..heap import INNER, REST, Key, Obj
from ..run import Run
from ..values import NONE, Const, Scalar, Taint, Value, constant, data, either, guessed, item_key, join_all, one
from .registry import Models

models = Models()
_SEPARATOR = re.compile(r"[/\\]")
_LINKED = "<linked>"


def state(run: Run, kinds: Iterable[str]) -> Taint | None:
    taint = None
    for kind in kinds:
        if kind == "environment":
            taint = either(taint, reading.holds(run, [modules.external(run, "os.environ")]))
        elif kind == "files":
            taint = either(taint, guessed(reading.holds(run, [one(_content(run)), one(_existence(run))])))
        else:
            taint = either(taint, run.heap.get(run.singleton(("state", kind)), INNER).taint)
    return taint


def _content(run: Run) -> Obj:
    return run.singleton("file contents", "dict")


def _existence(run: Run) -> Obj:
    return run.singleton("file names", "dict")


def _names(run: Run, path: Value) -> tuple[list[Key], Taint | None]:
    """The files that a path may name; `REST` stands for any."""
    keys: list[Key] = []
    taint = either(path.taint, state(run, ("folder",)))
    for atom in path.atoms:
        if hook := attributes.special(run, atom, "__fspath__"):
            more, why = _names(run, calls.call(run, hook, Args()))
            keys, taint = keys + more, either(taint, why)
        elif isinstance(atom, Obj) and atom.kind == "instance":
            keys.append(atom)  # a file with no name
        else:
            text = atom.value if isinstance(atom, Const) else atom.tail if isinstance(atom, Scalar) else ""
            parts = _SEPARATOR.split(text) if isinstance(text, str) else [""]
            known = (isinstance(atom, Const) or len(parts) > 1) and parts[-1].strip(".") and "?" not in parts[-1]
            keys.append(item_key(parts[-1].casefold()) if known else REST)
    return [REST] if taint or not keys else keys, taint


def _read(run: Run, store: Obj, path: Value) -> Taint | None:
    keys, taint = _names(run, path)
    if any(slot.value.taint for slot in store.slots.values()):
        run.assumptions["Paths whose last parts differ name different files."] = None
        keys = [REST] if run.live and run.live.mention(r"link_to|\b(sym)?link\b") else keys
    if REST in keys or _LINKED in run.heap.slots(_existence(run)):
        return either(taint, guessed(reading.holds(run, [one(store)])))
    return either(join_all(run.heap.get(store, key) for key in keys).taint, guessed(run.heap.get(store, REST).taint))


def _write(run: Run, store: Obj, path: Value, taint: Taint | None) -> None:
    keys, chosen = _names(run, path)
    for key in keys:
        run.write(store, key, Value((), either(taint, chosen)))


def write_any_file(run: Run, taint: Taint | None) -> None:
    for store in (_content(run), _existence(run)):
        run.write(store, REST, Value((), taint))


@models.function("_model.read_file")
def _read_file(run: Run, args: Args) -> Value:
    """The content of the file, and all else that is known of it."""
    taint = either(_read(run, _content(run), args.get(0)), _read(run, _existence(run), args.get(0)))
    if taint and not args.get(0).taint:
        taint = run.step(taint, "read back from a file")
    control.operated_on(run, taint)
    return data(taint)


@models.function("_model.probe_file")
def _probe_file(run: Run, args: Args) -> Value:
    """Whether it exists. With no argument, which files do."""
    return data(_read(run, _existence(run), args.get(0)))


@models.function("_model.write_file")
def _write_file(run: Run, args: Args) -> Value:
    """The content of the file now depends on the other arguments."""
    taint = reading.everything(run, args.rest())
    _write(run, _content(run), args.get(0), taint)
    control.operated_on(run, either(taint, args.get(0).taint))
    return NONE


@models.function("_model.create_file")
def _create_file(run: Run, args: Args) -> Value:
    """The file comes or goes, depending on the other arguments."""
    taint = reading.everything(run, args.rest())
    _write(run, _existence(run), args.get(0), taint)
    _write(run, _content(run), args.get(0), taint)
    control.operated_on(run, either(taint, args.get(0).taint))
    return NONE


@models.function("_model.change_tree")
def _change_tree(run: Run, args: Args) -> Value:
    """Any file may come or go, depending on the arguments: a folder is moved, removed or unpacked."""
    write_any_file(run, reading.everything(run, args))
    return NONE


@models.function("_model.link_files")
def _link_files(run: Run, args: Args) -> Value:
    run.heap.put(_existence(run), _LINKED, NONE)
    return NONE


@models.function("_model.join_path")
def _join_path(run: Run, args: Args) -> Value:
    """Some path that ends in the last argument."""
    taint = reading.everything(run, args)
    control.operated_on(run, taint)
    last = args.positional[-1] if args.positional and not args.more else data(None)
    if taint:
        return data(taint)
    texts = (
        calls.call(run, hook, Args()) if (hook := attributes.special(run, a, "__fspath__")) else one(a)
        for a in last.atoms
    )
    tails = (operators.concat(run, data(None), constant("/"), one(atom)) for text in texts for atom in text.atoms)
    return join_all(tails) if last.atoms else data(None)
