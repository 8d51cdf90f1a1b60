"""Stands in for a model, as a `--healer-command` for export.py. Its first heal for a missing folder is careless."""

import json
import sys

crash = json.load(sys.stdin)
if "title" in crash["statement"]:
    print('title = report["folder"].capitalize()')
elif not crash["feedback"]:
    print('folder = ""')
else:
    print("return")
