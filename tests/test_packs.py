"""The shipped packs, and the library models that they depend on."""

import sys

import pytest
from project import rules

from guardcore.sinks import loading
from guardcore.taint.library import catalog
from guardcore.taint.source import stdlib

# Names that only some platforms, builds or versions have.
ELSEWHERE = {
    "os.startfile", "os.lchmod", "os.chflags", "os.lchflags", "os.copy_file_range", "os.splice", "os.process_cpu_count",
    "ssl.match_hostname", "signal.pidfd_send_signal", "zipfile.ZipExtFile._expected_crc", "pathlib.Path.move",
    "pathlib.Path.move_into", "pathlib.Path.copy", "pathlib.Path.copy_into", "sqlite3.Connection.load_extension",
    "sqlite3.Connection.deserialize", "posixpath.splitroot", "copy.replace",
    # Methods of an object's parts, which the models do not tell from the object itself.
    "xml.etree.ElementTree.Element.getroot", "xml.etree.ElementTree.Element.write",
    "subprocess.Popen.write", "subprocess.Popen.writelines", "socket.socket.write", "socket.socket.writelines",
}  # fmt: skip


def missing(names):
    standard = (name for name in names if name.partition(".")[0] in sys.stdlib_module_names)
    loadable = (name for name in standard if stdlib.lookup(name.partition(".")[0]) is not stdlib.ABSENT)
    return sorted({name for name in loadable if stdlib.lookup(name.removesuffix(".*")) is stdlib.ABSENT} - ELSEWHERE)


@pytest.mark.skipif(sys.platform != "linux", reason="the list of exceptions is for Linux")
def test_every_standard_name_in_a_pack_or_a_table_exists():
    assert missing(sink.name for name in loading.pack_names() for sink in loading.pack(name).sinks) == []
    assert missing(catalog.rows()) == []


@pytest.mark.parametrize(
    ("pack", "use"),
    [
        ("deletes", "import os; os.unlink(value)"),
        ("deletes", "import posix; posix.remove(value)"),
        ("deletes", "import shutil; shutil.move('a', value)"),
        ("deletes", "import pathlib; next(pathlib.Path(value).iterdir()).unlink()"),
        ("writes", "import io; io.open('a', value)"),
        ("writes", "import json; json.dump(value, open('a', 'w'))"),
        ("writes", "import csv; csv.writer(open('a', 'w')).writerow([value])"),
        ("writes", "print(value, file=open('a', 'a'))"),
        ("writes", "import gzip; gzip.open('a', 'wt').write(value)"),
        ("writes", "import tarfile; tarfile.open('a').extractall(value)"),
        ("writes", "import xml.etree.ElementTree as E; E.ElementTree(E.Element(value)).write('a')"),
        ("writes", "import tempfile; tempfile.mkdtemp(prefix=value)"),
        ("writes", "import logging; logging.basicConfig(filename=value)"),
        ("processes", "import subprocess; subprocess.check_output(['ls', value])"),
        ("processes", "import os; os.execv(value, [])"),
        ("processes", "import subprocess; subprocess.Popen('cat').communicate(value)"),
        ("network", "import urllib.request as r; r.urlopen(r.Request('http://localhost', value))"),
        ("network", "import socket; socket.create_connection(('localhost', 1)).sendall(value)"),
        ("network", "import smtplib; smtplib.SMTP_SSL('localhost').sendmail('a', 'b', value)"),
        ("sql", "import sqlite3; sqlite3.connect(':memory:').cursor().executemany('x', [(value,)])"),
        ("environment", "import os; os.environ.setdefault('A', value)"),
        ("environment", "import os; os.chdir(value)"),
        ("code", "import pickle; pickle.loads(value)"),
        ("code", "import importlib; importlib.import_module(value)"),
        ("integrity", "import ssl; ssl.create_default_context().check_hostname = value"),
        ("integrity", "import zipfile\nif value: zipfile.ZipFile('a').testzip()"),
        ("disclosure", "import logging; logging.getLogger('a').info('%s', value)"),
        ("disclosure", "import sys; sys.stderr.write(value)"),
    ],
)
def test_a_pack_protects_the_standard_library(project, pack, use):
    project.write("sinks.toml", f'include = ["{pack}"]')
    project.write("main.py", f"value = {{}}['k']  # crash\n{use}\n")
    assert any(finding.sink for finding in project.check("value = 'x'").findings)


@pytest.mark.parametrize(
    "use",
    [
        "print(open(value).read())",
        "import logging; logging.basicConfig(filename='log'); logging.warning(value)",
        "import zlib, hashlib; zlib.crc32(value), hashlib.sha256(value).hexdigest()",
        "import os; os.path.exists(value), os.listdir(value), os.getenv(value)",
    ],
)
def test_the_default_leaves_reading_printing_and_logging_alone(project, use):
    project.write("main.py", f"value = {{}}['k']  # crash\n{use}\n")
    assert project.check("value = 'x'")


@pytest.mark.parametrize(
    ("module", "source", "use", "name"),
    [
        ("requests", "", "requests.Session().delete(value)", "requests.Session.delete"),
        ("httpx", "", "httpx.post('u', json={'a': value})", "httpx.post"),
        (
            "sqlalchemy.orm.session",
            "class Session:\n    def delete(self, row): pass",
            "sqlalchemy.orm.session.Session().delete(value)",
            "sqlalchemy.orm.session.Session.delete",
        ),
        (
            "django.db.models.base",
            "class Model:\n    def delete(self): pass",
            "class Row(django.db.models.base.Model): pass\nif value: Row().delete()",
            "django.db.models.base.Model.delete",
        ),
    ],
)
def test_a_pack_protects_an_installed_package(project, tmp_path_factory, monkeypatch, module, source, use, name):
    installed = tmp_path_factory.mktemp("site-packages")
    folder = installed.joinpath(*module.split("."))
    folder.mkdir(parents=True)
    for package in (folder, *folder.parents[: module.count(".")]):
        (package / "__init__.py").write_text(source if package is folder else "")
    monkeypatch.syspath_prepend(installed)
    project.write("main.py", f"import {module}\nvalue = {{}}['k']  # crash\n{use}\n")
    verdict = project.check("value = 'x'")
    assert name in {finding.sink for finding in verdict.findings}, verdict
    assert rules(verdict) <= {"healed-data", "healed-control"}
