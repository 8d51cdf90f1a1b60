"""A nightly job. One of its records lacks a field, and the job stops there."""

import os
import shutil

REPORTS = [
    {"title": "Sales", "folder": "sales"},
    {"folder": "stock"},
    {"title": "Returns"},
]


def clear(folder):
    shutil.rmtree(os.path.join("exports", folder), ignore_errors=True)


def export(report):
    title = report["title"]
    folder = report["folder"]
    print("exporting", title)
    clear(folder)


if __name__ == "__main__":
    for report in REPORTS:
        export(report)
