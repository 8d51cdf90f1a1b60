"""The names that a piece of code mentions, which are all that a survey knows of it."""

from __future__ import annotations

import re
import types
from collections.abc import Iterable

from ..bytecode import listing
from ..bytecode.listing import Listing, Op

STORING = frozenset(("setattr", "delattr", "vars", "exec", "eval"))
REFLECTIVE = frozenset(("__dict__", "__setattr__", "__delattr__", "__set__", "__delete__"))
#: They read an attribute whose name they are given.
BY_A_TEXT = frozenset("getattr attrgetter methodcaller getattr_static __getattribute__".split())
#: They give the variables of any frame.
TO_LOCALS = frozenset(("f_locals", "getargvalues"))
_IMPORTERS = frozenset(("import_module", "__import__"))
_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>", "<genexpr>")
_FORMATTING = ("format", "format_map", "vformat")
_FIELD = re.compile(r"{([^{}:!]*\.[^{}:!]*)")
_CHANGING = frozenset("append extend insert update setdefault pop remove clear add discard popitem".split())


class Names:
    def __init__(self, ops: Iterable[Op]) -> None:
        self.loaded: set[str] = set()
        self.stored: set[str] = set()
        self.variables: set[str] = set()
        #: The variables that it uses other than to get at an attribute.
        self.handed: set[str] = set()
        self.assigned: set[str] = set()
        #: The modules that its imports give, with the dots of a relative one.
        self.imported: set[str] = set()
        #: What it takes from those, which may be modules too.
        self.taken: set[str] = set()
        #: The attributes that it stores, each with the variable or the attribute that holds their owner.
        self.stored_on: set[tuple[str, str]] = set()
        #: The texts under which it could ask for a module, with their dots. A key of a dictionary display is none.
        self.texts: set[str] = set()
        self.defines_class = self.imports_all = self.computes_import = False
        #: The code of the functions and classes that it defines, and at any depth their names.
        self.functions: list[types.CodeType] = []
        self.defined: set[str] = set()
        #: It is the code of a generator or a coroutine, or defines one.
        self.is_lazy = False
        #: It reads an attribute of some object.
        self.looks_up = False
        #: The attributes and variables named on a line that changes a container.
        self.changed: set[str] = set()
        #: It fills in a template that is no constant, and may name any attribute.
        self.formats_any = False
        self._by_line: dict[int, list[Op]] = {}
        #: What the last instruction has loaded, and those that a jump leads to.
        self._constant: object = None
        self._joins: set[Op | None] = set()
        for op in sorted((each for each in ops if not each.pausing), key=lambda each: each.index):
            self._add(op)
            if op.kind == "constant" and type(op.value) is types.CodeType and op.value.co_name not in _COMPREHENSIONS:
                self.functions.append(op.value)
        for line in self._by_line.values():
            if any(
                op.kind in ("store_item", "delete_item") or (op.kind == "load_attribute" and op.value in _CHANGING)
                for op in line
            ):
                self.changed.update(op.value for op in line if op.kind in ("load_attribute", "load_name"))

    @property
    def asked_for(self) -> set[str]:
        """The modules that it may import by a text."""
        return self.texts if not _IMPORTERS.isdisjoint(self.loaded | self.variables) else set()

    @property
    def modules(self) -> set[str]:
        """All that it may load."""
        return self.imported | self.taken | self.asked_for

    @property
    def is_reflective(self) -> bool:
        """It may store attributes that it does not name."""
        return not (REFLECTIVE.isdisjoint(self.loaded | self.stored) and STORING.isdisjoint(self.variables))

    def _add(self, op: Op) -> None:
        self._by_line.setdefault(op.line, []).append(op)
        if op.kind == "load_attribute" and op.value in _FORMATTING:
            self._add_template(None if op in self._joins else self._constant)
        self._constant = op.value if op.kind == "constant" else None
        self._joins.add(op.target)
        kinds = {
            "load_attribute": self.loaded, "load_super": self.loaded, "import_from": self.loaded,
            "store_attribute": self.stored, "load_name": self.variables, "store_cell": self.assigned,
            "store_name": self.assigned,
        }  # fmt: skip
        self.defines_class = self.defines_class or op.name == "LOAD_BUILD_CLASS"
        self.looks_up = self.looks_up or op.kind in ("load_attribute", "load_super", "match_class")
        self.looks_up = self.looks_up or (op.kind == "load_name" and op.value in BY_A_TEXT)
        if op.kind == "load_name" and not (op.next and op.next.kind in ("load_attribute", "store_attribute")):
            self.handed.add(op.value)
        self.is_lazy = self.is_lazy or op.name == "RETURN_GENERATOR"
        self.imports_all = self.imports_all or op.kind == "import_star"
        if op.kind in ("load_name", "load_attribute") and op.value in _IMPORTERS and not _is_given_a_text(op):
            self.computes_import = True
        if op.kind.startswith("load_") and op.next and op.next.kind == "store_attribute":
            self.stored_on.add((str(op.value[-1] if type(op.value) is tuple else op.value), op.next.value))
        if op.kind == "import":
            self.imported |= {op.shown} if op.names else {op.shown, op.shown.partition(".")[0]}
            self.taken |= {f"{op.shown}{'.' * (op.shown[-1:] != '.')}{each}" for each in op.names}
        elif op.kind in kinds:
            kinds[op.kind].add(op.value)
        elif op.kind == "constant" and type(op.value) is types.CodeType:
            self.defined.add(op.value.co_name)
            for inner in listing.of(op.value).ops:
                self._add(inner)
        elif op.kind == "constant":  # a class pattern, or `attrgetter`, has its names as text
            texts = op.value if type(op.value) is tuple else (op.value,)
            paths = [each for each in texts if type(each) is str and each.replace(".", "").isidentifier()]
            self.loaded.update(part for each in paths for part in each.split("."))
            self.texts.update(paths if paths and not _is_key(op) else ())

    def _add_template(self, template: object) -> None:
        if type(template) is str:
            self.loaded.update(name for field in _FIELD.findall(template) for name in re.split(r"\W", field))
        else:
            self.formats_any = True


def _is_given_a_text(callee: Op) -> bool:
    """It is called with one argument, a constant."""
    following: list[str] = []
    op = callee.next
    while op and len(following) < 2:
        following += [op.kind] * (op.kind not in ("null", "nop"))
        op = op.next
    return following == ["constant", "call"]


def _is_key(constant: Op) -> bool:
    user = constant.next
    while user and user.depth - user.pops > constant.depth and not user.target:
        user = user.next
    if not user or user.kind != "build_dict":
        return False
    return (user.depth - constant.depth) % 2 == 0 if user.name == "BUILD_MAP" else user is constant.next


def _initialises(code: Listing, op: Op) -> bool:
    """It sets an attribute of the new object in `__init__`, so of none that exists."""
    if op.kind != "store_attribute" or code.code.co_name != "__init__":
        return False
    owner = code.ops[op.index - 1]
    return owner.kind == "load_local" and owner.slots[-1] == 0


def names_of(code: types.CodeType) -> Names:
    if not code.co_code:  # Cython makes such code for its functions
        return Names(())
    compiled = listing.of(code)
    if Names not in compiled.derived:
        compiled.derived[Names] = Names(op for op in compiled.ops if not _initialises(compiled, op))
    found: Names = compiled.derived[Names]
    return found
