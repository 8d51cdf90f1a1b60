"""What lowering learns about the names of one scope."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Iterator

import attrs

from ..source.files import SourceFile
from . import nodes as ir


@attrs.define
class Scope:
    file: SourceFile
    #: What goes in front of the name of a definition made here.
    prefix: str = ""
    #: The enclosing class, for private names.
    class_name: str = ""
    counter: Iterator[int] = attrs.Factory(itertools.count)
    span: tuple[int, int] = (1, 1)
    bound: set[str] = attrs.Factory(set)
    mentioned: set[str] = attrs.Factory(set)
    captured: set[str] = attrs.Factory(set)
    globals: set[str] = attrs.Factory(set)
    nonlocals: set[str] = attrs.Factory(set)
    #: Comprehension variables, which are inlined under names of their own.
    renamed: dict[str, str] = attrs.Factory(dict)
    annotations: list[tuple[str, str]] = attrs.Factory(list)
    yields: bool = False
    #: Those of the definitions around it, which hide variables of the same name.
    type_parameters: frozenset[str] = frozenset()

    def spell(self, written: str) -> str:
        """The name as CPython sees it: normalised, and mangled if it is private."""
        name = written if written.isascii() else unicodedata.normalize("NFKC", written)
        if name.startswith("__") and not name.endswith("__") and self.class_name.lstrip("_"):
            return f"_{self.class_name.lstrip('_')}{name}"
        return name

    def use(self, written: str) -> ir.Name:
        name = self.spell(written)
        name = self.renamed.get(name, name)
        self.mentioned.add(name)
        return ir.Name(name)

    def bind(self, written: str) -> ir.Name:
        name = self.use(written)
        self.bound.add(name.id)
        return name

    def temporary(self, hint: str = "") -> ir.Name:
        name = f"${hint}.{next(self.counter)}"
        self.bound.add(name)
        return ir.Name(name)

    def nested(self, name: str) -> Scope:
        """The scope of a lambda or a generator expression."""
        prefix = f"{self.prefix}{name}.<locals>."
        inner = Scope(self.file, prefix, self.class_name, self.counter, self.span, renamed=dict(self.renamed))
        inner.type_parameters = self.type_parameters
        return inner

    def finish(self, block: ir.Block, parameters: ir.Parameters) -> ir.Body:
        own = (self.bound | set(parameters.names)) - self.globals - self.nonlocals
        return ir.Body(
            block,
            frozenset(own - self.captured),
            frozenset(own & self.captured),
            frozenset(self.globals),
            frozenset(self.nonlocals),
            tuple(self.annotations),
            self.yields,
        )
