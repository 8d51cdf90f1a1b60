"""Judging recorded heals again, and reporting on them."""
