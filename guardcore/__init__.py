"""Prove that a runtime heal cannot influence a protected operation, or refuse it."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import guard, healers
    from ._declarations import Policy, Sink
    from ._errors import Blocked, Refused
    from ._runtime.crash import Crash
    from ._verdict import Verdict
    from .sinks.errors import InputError

__all__ = ["Blocked", "Crash", "InputError", "Policy", "Refused", "Sink", "Verdict", "guard", "healers"]
_HOMES = {
    "Blocked": "_errors",
    "Refused": "_errors",
    "Crash": "_runtime.crash",
    "Verdict": "_verdict",
    "InputError": "sinks.errors",
    "Policy": "_declarations",
    "Sink": "_declarations",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """The hook runs before every tool call of an agent, and cannot wait for these."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        home = __import__(f"{__name__}.{_HOMES.get(name, name)}", fromlist=["*"])
        return globals().setdefault(name, getattr(home, name) if name in _HOMES else home)

    def __dir__() -> list[str]:
        return [*__all__, *(name for name in globals() if name.startswith("__"))]
