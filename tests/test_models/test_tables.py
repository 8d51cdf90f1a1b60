"""The rows of the library tables against the real library. `row_probe.py` makes the calls."""

import json
import subprocess
import sys
from pathlib import Path

from guardcore.taint.library import catalog

# Raise these when rows are added; a fall means that the test has stopped reaching some.
LEAST_FUNCTIONS, LEAST_ROWS = 630, 360
# The engines follow these without the row's help; library_flows.txt has an example of each kind.
USE_UP_A_STREAM = """
    difflib.get_close_matches email.utils.getaddresses fnmatch.filter linecache.getline posixpath.commonpath shlex.join
    subprocess.list2cmdline xml.etree.ElementTree.ElementTree
""".split()
KNOWN = {
    *((name, "reads a stream") for name in USE_UP_A_STREAM),
    ("builtins.str.maketrans", "its result holds an argument"),
    ("re.match", "its result holds an argument"),
    ("tempfile.gettempdir", "writes files"),  # housekeeping: it makes and removes a file to try the folder
}


def probe(folder, *wrong):
    home = str(folder.resolve() / "here")
    done = subprocess.run(
        [sys.executable, "-B", Path(__file__).with_name("row_probe.py"), *wrong],
        cwd=folder,
        env={"HOME": home, "TMPDIR": home, "PYTHONHASHSEED": "0"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_no_function_does_more_than_its_row_says(tmp_path, record_property):
    report = probe(tmp_path)
    faults = {(name, fault) for name, found in report.pop("faults").items() for fault in found}
    exercised = report["exercised"]
    rows = [name for name in catalog.rows() if any(each == name or _under(each, name) for each in exercised)]
    summary = f"{len(rows)} of {len(catalog.rows())} rows; functions: { {key: len(report[key]) for key in report} }"
    record_property("exercised", summary)
    print(summary)
    assert sorted(faults - KNOWN) == []
    assert len(exercised) >= LEAST_FUNCTIONS and len(rows) >= LEAST_ROWS, report["no arguments"]


def _under(name, pattern):
    return pattern.endswith("*") and name.startswith(pattern[:-1])


def test_each_kind_of_fault_is_noticed(tmp_path):
    """These functions are judged by a row that calls them pure."""
    expected = {
        "email.utils.make_msgid": "changes random",
        "linecache.getline": "reads files",
        "os.chdir": "changes folder",
        "os.getcwd": "reads folder",
        "os.read": "reads files",
        "os.write": "writes files",
        "posixpath.expandvars": "reads environment",
        "re.findall": "its result can change",
        "re.sub": "calls back",
        "subprocess.CompletedProcess": "its result holds an argument",
        "sys.setrecursionlimit": "changes settings",
        "time.mktime": "reads environment",
        "xml.etree.ElementTree.SubElement": "changes its receiver",
    }
    faults = probe(tmp_path, *expected)["faults"]
    assert {name: fault for name, fault in expected.items() if fault not in faults.get(name, ())} == {}
