"""Compiled code and running frames, the same on every supported version of CPython."""
