"""Judge two heals for export.py: a missing title is harmless, and a missing folder is not."""

from pathlib import Path

from guardcore import guard

HERE = Path(__file__).parent

for heal, site in [('title = "untitled"', "export.py:18"), ('folder = ""', "export.py:19")]:
    print(f"== {heal}  at {site}")
    print(guard.check(heal, at=site, roots=[HERE]), end="\n\n")
