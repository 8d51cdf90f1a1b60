"""Prove that a runtime heal cannot influence a protected operation, or refuse it."""

from . import guard
from ._errors import Blocked, Refused
from ._verdict import Verdict
from .sinks.errors import InputError
from .sinks.policy import Policy, Sink

__all__ = ["Blocked", "InputError", "Policy", "Refused", "Sink", "Verdict", "guard"]
