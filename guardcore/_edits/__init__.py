"""Edits of the source, as diffs or as whole files: applied in memory, and judged for every execution."""
