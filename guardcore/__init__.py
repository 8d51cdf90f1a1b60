"""Prove that a runtime heal cannot influence a protected operation, or refuse it."""

from . import guard
from ._verdict import Verdict
from .sinks.errors import InputError
from .sinks.policy import Policy, Sink

__all__ = ["InputError", "Policy", "Sink", "Verdict", "guard"]
