"""Every opcode of CPython 3.11 to 3.14: its kind, and how many operands it takes from the stack.

An opcode that is not listed makes its code unreadable, so a new Python version starts out refused.
"""

from __future__ import annotations

import sys
from collections.abc import Callable

VERSION = sys.version_info[:2]
SUPPORTED = sys.implementation.name == "cpython" and (3, 11) <= VERSION <= (3, 14)
_Count = int | Callable[[int], int]


def _many(arg: int) -> int:
    return arg


_ROWS: list[tuple[str, _Count, str]] = [
    ("nop", 0, "NOP RESUME NOT_TAKEN COPY_FREE_VARS MAKE_CELL SETUP_ANNOTATIONS"),
    ("jump", 0, "JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT"),
    ("constant", 0, "LOAD_CONST LOAD_SMALL_INT"),
    ("null", 0, "PUSH_NULL"),
    ("blank", 0, "LOAD_ASSERTION_ERROR LOAD_COMMON_CONSTANT LOAD_BUILD_CLASS LOAD_LOCALS RETURN_GENERATOR"),
    ("pop", 1, "POP_TOP POP_ITER POP_EXCEPT"),
    ("pop", 2, "END_ASYNC_FOR"),
    ("pop", 2 if VERSION == (3, 12) else 1, "END_FOR"),
    ("keep_top", 2, "END_SEND"),
    ("keep_top", 1, "ASYNC_GEN_WRAP"),
    ("copy", 0, "COPY"),
    ("swap", 0, "SWAP"),
    ("load_local", 0, "LOAD_FAST LOAD_FAST_CHECK LOAD_FAST_BORROW LOAD_CLOSURE LOAD_FAST_AND_CLEAR"),
    ("load_local", 0, "LOAD_FAST_LOAD_FAST LOAD_FAST_BORROW_LOAD_FAST_BORROW"),
    ("store_local", 1, "STORE_FAST STORE_FAST_LOAD_FAST"),
    ("store_local", 2, "STORE_FAST_STORE_FAST"),
    ("store_local", 0, "DELETE_FAST"),
    ("load_cell", 0, "LOAD_DEREF LOAD_CLASSDEREF"),
    ("load_cell", 1, "LOAD_FROM_DICT_OR_DEREF"),
    ("store_cell", 1, "STORE_DEREF"),
    ("store_cell", 0, "DELETE_DEREF"),
    ("load_name", 0, "LOAD_NAME LOAD_GLOBAL"),
    ("load_name", 1, "LOAD_FROM_DICT_OR_GLOBALS"),
    ("store_name", 1, "STORE_NAME STORE_GLOBAL"),
    ("store_name", 0, "DELETE_NAME DELETE_GLOBAL"),
    ("load_attribute", 1, "LOAD_ATTR LOAD_METHOD LOAD_SPECIAL"),
    ("load_super", 3, "LOAD_SUPER_ATTR"),
    ("store_attribute", 2, "STORE_ATTR"),
    ("store_attribute", 1, "DELETE_ATTR"),
    ("load_item", 2, "BINARY_SUBSCR"),
    ("load_item", 3, "BINARY_SLICE"),
    ("store_item", 3, "STORE_SUBSCR"),
    ("store_item", 4, "STORE_SLICE"),
    ("delete_item", 2, "DELETE_SUBSCR"),
    ("operate", 1, "UNARY_POSITIVE UNARY_NEGATIVE UNARY_INVERT FORMAT_SIMPLE CONVERT_VALUE PRINT_EXPR"),
    ("operate", 1, "CALL_INTRINSIC_1"),
    ("operate", 2, "BINARY_OP COMPARE_OP FORMAT_WITH_SPEC"),
    ("operate", lambda arg: 2 if arg & 4 else 1, "FORMAT_VALUE"),
    ("combine", 2, "IS_OP CALL_INTRINSIC_2 PREP_RERAISE_STAR CHECK_EG_MATCH BUILD_TEMPLATE"),
    ("combine", 3, "CLEANUP_THROW"),
    ("combine", _many, "BUILD_STRING BUILD_SLICE"),
    ("combine", lambda arg: 2 + (arg & 1), "BUILD_INTERPOLATION"),
    ("contains", 2, "CONTAINS_OP"),
    ("truth", 1, "TO_BOOL UNARY_NOT"),
    ("branch", 1, "POP_JUMP_IF_TRUE POP_JUMP_IF_FALSE JUMP_IF_TRUE_OR_POP JUMP_IF_FALSE_OR_POP"),
    ("branch", 1, "POP_JUMP_FORWARD_IF_TRUE POP_JUMP_FORWARD_IF_FALSE"),
    ("branch", 1, "POP_JUMP_BACKWARD_IF_TRUE POP_JUMP_BACKWARD_IF_FALSE"),
    ("branch", 1, "POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_FORWARD_IF_NONE POP_JUMP_FORWARD_IF_NOT_NONE"),
    ("branch", 1, "POP_JUMP_BACKWARD_IF_NONE POP_JUMP_BACKWARD_IF_NOT_NONE"),
    ("build", _many, "BUILD_TUPLE BUILD_LIST BUILD_SET"),
    ("build_dict", lambda arg: 2 * arg, "BUILD_MAP"),
    ("build_dict", lambda arg: arg + 1, "BUILD_CONST_KEY_MAP"),
    ("add", 1, "LIST_APPEND SET_ADD"),
    ("add", 2, "MAP_ADD"),
    ("extend", 1, "LIST_EXTEND SET_UPDATE DICT_UPDATE DICT_MERGE"),
    ("to_tuple", 1, "LIST_TO_TUPLE"),
    ("unpack", 1, "UNPACK_SEQUENCE UNPACK_EX"),
    ("iterate", 1, "GET_ITER GET_YIELD_FROM_ITER GET_AWAITABLE GET_AITER"),
    ("advance", 0, "FOR_ITER"),
    ("send", 1, "SEND"),
    ("yield", 1, "YIELD_VALUE"),
    ("return", 1, "RETURN_VALUE"),
    ("return", 0, "RETURN_CONST"),
    ("raise", _many, "RAISE_VARARGS"),
    ("reraise", 1, "RERAISE"),
    ("call", lambda arg: arg + 2, "PRECALL CALL"),
    ("call", lambda arg: arg + 3, "CALL_KW"),
    ("call_spread", lambda arg: 4 if VERSION >= (3, 14) else 3 + (arg & 1), "CALL_FUNCTION_EX"),
    ("function", lambda arg: 1 + (arg & 15).bit_count(), "MAKE_FUNCTION"),
    ("function", 2, "SET_FUNCTION_ATTRIBUTE"),
    ("import", 2, "IMPORT_NAME"),
    ("import_from", 0, "IMPORT_FROM"),
    ("import_star", 1, "IMPORT_STAR"),
    ("enter", 1, "BEFORE_WITH BEFORE_ASYNC_WITH"),
    ("exit", 0, "WITH_EXCEPT_START"),
    ("push_error", 1, "PUSH_EXC_INFO"),
    ("match_error", 1, "CHECK_EXC_MATCH"),
    ("inspect", 0, "GET_LEN MATCH_MAPPING MATCH_SEQUENCE GET_ANEXT"),
    ("match_keys", 0, "MATCH_KEYS"),
    ("match_class", 3, "MATCH_CLASS"),
]
OPCODES: dict[str, tuple[str, _Count]] = {name: (kind, pops) for kind, pops, names in _ROWS for name in names.split()}

#: One opcode that stands for several operations, by how `dis` shows its argument.
VARIANTS = {
    ("BINARY_OP", "[]"): "load_item",
    ("CALL_INTRINSIC_1", "INTRINSIC_LIST_TO_TUPLE"): "to_tuple",
    ("CALL_INTRINSIC_1", "INTRINSIC_IMPORT_STAR"): "import_star",
    ("CALL_INTRINSIC_1", "INTRINSIC_ASYNC_GEN_WRAP"): "keep_top",
    ("CALL_INTRINSIC_1", "INTRINSIC_STOPITERATION_ERROR"): "keep_top",
}
#: They belong to the instruction that follows.
PREFIXES = ("EXTENDED_ARG", "KW_NAMES")
#: From 3.13 the callee lies below its `self` on the stack.
CALLEE_FIRST = VERSION >= (3, 13)
#: The stack slots in which a `with` keeps its `__exit__`.
EXIT_SLOTS = 2 if VERSION >= (3, 14) else 1
