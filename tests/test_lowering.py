"""Whatever Python compiles is lowered, or becomes an operation that fails closed."""

import lowering
import pytest

UNUSUAL = [
    "x = 00 + 0_0 + 0X_f + 1_0.e-0_1J + 1if a else 2",
    "x = Rb'\\'' bR'''a''', U'\\N{EM DASH}' f'{a!r:{b}>{c}}{{' \"\" F'{a = }'",
    "del (a), [b, (c.d, e[0])], ()",
    "[] = () = [*a] = b",
    "for a.b, c[0] in *d, e: pass\nelse: return*a,",
    "x[*a, b:c:, ...] @= yield",
    "with (a as b, c as (d, e),): pass",
    "try: pass\nexcept* (A, B) as c: pass\nelse: pass\nfinally: pass",
    "match -a, *b:\n case (1 | -2 - 3j, [*_], {A.b: c, **d}, E(f, g=None)) as h if h: pass\n case _: pass",
    "@a[0](b)\n@(c := d)\nclass E(*f, **g): h: int = lambda i=(j for j in k), /, *, l: (yield)",
    "async def f(): return [a async for a in await b if (c := a) for d in c]",
    "\u00aa = \uff42.\uff43(\uff44='é'); é = 1",
]


def lowered(project, body):
    indented = "".join(f"    {line}\n" for line in body.split("\n"))
    return lowering.lowered(project.write("main.py", f"def outer():\n{indented}def other(): pass\n"))


@pytest.mark.parametrize("body", UNUSUAL)
def test_unusual_syntax_is_lowered(project, body):
    result = lowered(project, body)
    assert result["functions"] >= 2
    assert (result["closed"], result["crashes"]) == ([], [])


@pytest.mark.parametrize(
    "body", ["x = a" + " + a" * 200, "x = a" + " or a" * 2000, "x = " + "'a' " * 2000], ids=["sum", "or", "strings"]
)
def test_what_is_too_deep_for_libcst_spoils_only_its_function(project, body):
    result = lowered(project, body)
    assert ([name for _, name, _ in result["closed"]], result["crashes"]) == (["outer"], [])
