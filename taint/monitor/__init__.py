"""The dynamic half: follow healed state through a running program, and stop it before a sink."""
