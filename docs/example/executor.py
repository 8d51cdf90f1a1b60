"""A pipeline with an executor of its own: it patches the source and runs the job again. The guard stands before it."""

import subprocess
import sys
import tempfile
from pathlib import Path

from guardcore import guard

# What an agent might answer: first a careless fix, and after the feedback a better one.
PROPOSALS = [
    """
--- a/job.py
+++ b/job.py
@@ -5,1 +5,1 @@
-    title, folder = order["title"], order["folder"]
+    title, folder = order.get("title", "untitled"), order.get("folder", "")
""",
    """
--- a/job.py
+++ b/job.py
@@ -4,1 +4,2 @@
 def export(order):
+    order.setdefault("title", "untitled")
""",
]
JOB = """import shutil


def export(order):
    title, folder = order["title"], order["folder"]
    shutil.rmtree(f"exports/{folder}", ignore_errors=True)
    print("exported", title)


export({"folder": "spring"})
"""

with tempfile.TemporaryDirectory() as project:
    Path(project, "job.py").write_text(JOB)
    for diff in PROPOSALS:
        verdict = guard.check(diff, roots=project)
        print(verdict.feedback, flush=True)
        if verdict:
            # `verdict.heal` is the diff as it was judged, with exact line numbers.
            subprocess.run(["git", "apply"], input=verdict.heal, text=True, cwd=project, check=True)
            subprocess.run([sys.executable, "job.py"], cwd=project, check=True)
            break
