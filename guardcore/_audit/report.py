"""The audit's result. It is kept in a temporary database, so that memory does not grow with the records."""

from __future__ import annotations

import json
import pickle
import sqlite3
import weakref
import zlib
from collections.abc import Iterator
from typing import Any

import attrs

from .._verdict import Finding
from .records import Ending, Fault, Record
from .results import AuditedHeal, Judgement, as_data, judgement_of

FORMAT_VERSION = 1
#: Worst first.
GRADES = ("reproduced", "reject", "unproven", "allow")
_SCHEMA = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE heals (id, site, variant, grade, marked, proceeded, passed, lines, milliseconds, body);
    CREATE TABLE findings (heal, fingerprint, steps);
    CREATE TABLE endings (id PRIMARY KEY, proceeded) WITHOUT ROWID;
    CREATE TABLE faults (body);
    CREATE TABLE accepted (fingerprint PRIMARY KEY) WITHOUT ROWID;
    CREATE INDEX by_site ON heals (site, variant);
    CREATE INDEX by_heal ON findings (heal);
    CREATE VIEW graded AS SELECT heals.rowid AS number, site, variant, grade, marked, passed, body,
        coalesce(endings.proceeded, heals.proceeded) AS proceeded,
        EXISTS (SELECT 1 FROM findings WHERE heal = heals.rowid AND fingerprint NOT IN accepted) AS open
        FROM heals LEFT JOIN endings USING (id);
"""
_WORST_FIRST = (
    "max(open) DESC, min(grade), sum(grade < 3 AND passed IS 1) DESC, max(marked) DESC, count(*) DESC, min(number)"
)


@attrs.frozen
class Repeats:
    """The records of one heal at one site that have the same findings."""

    first: AuditedHeal
    grade: str
    count: int
    passed: int


@attrs.frozen
class Site:
    count: int
    #: How many different heals it has, and the worst of them.
    different: int
    worst: tuple[Repeats, ...]


class Report:
    """Iterating gives each heal, in the order of the records."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(_SCHEMA)
        self._reasons: dict[str, str] = {}
        weakref.finalize(self, self._database.close)

    def __iter__(self) -> Iterator[AuditedHeal]:
        rows = self._database.execute("SELECT body, proceeded FROM graded ORDER BY number")
        return (self._heal(*row) for row in rows)

    def __len__(self) -> int:
        return self._count("FROM heals")

    def __bool__(self) -> bool:
        """True only if every record was read and every heal is allowed."""
        return not self.status

    @property
    def errors(self) -> Iterator[Fault]:
        """The records that could not be judged, each with `file`, `line` and `message`."""
        for (body,) in self._database.execute("SELECT body FROM faults ORDER BY rowid"):
            yield pickle.loads(body)

    @property
    def status(self) -> int:
        """As the command exits: 2 for a bad record, else 1 for a `reject`, else 3 for an `unproven`, else 0."""
        worst = self._database.execute("SELECT coalesce(min(grade), 3) FROM heals").fetchone()[0]
        return 2 if self._count("FROM faults") else {"unproven": 3, "allow": 0}.get(GRADES[worst], 1)

    @property
    def summary(self) -> dict[str, Any]:
        """The counts and distributions, as in the JSON."""
        has_tests = bool(self._count("FROM heals WHERE passed IS NOT NULL"))
        passing = "passed IS 1" if has_tests else "proceeded IS NOT 0"
        fingerprints = "FROM (SELECT DISTINCT fingerprint FROM findings) WHERE fingerprint {} IN accepted"
        return {
            "heals": len(self),
            "errors": self._count("FROM faults"),
            "sites": self._count("FROM (SELECT DISTINCT site FROM heals)"),
            "passing": {
                "by_tests": has_tests,
                "heals": self._count(f"FROM graded WHERE {passing}"),
                **self._outcomes(passing),
            },
            "proceeded": self._answers("proceeded"),
            "correct": self._answers("passed"),
            "safe": self._outcomes("1"),
            "reproduced": self._count("FROM heals WHERE grade = 0"),
            "poor_fixes": self._count("FROM heals WHERE marked AND grade = 3"),
            "review": {
                "open": self._count(fingerprints.format("NOT")),
                "accepted": self._count(fingerprints.format("")),
                "heal_lines": self._distribution("heals", "lines"),
                "path_steps": self._distribution("findings", "steps"),
                "milliseconds": self._distribution("heals", "milliseconds"),
            },
        }

    def to_json(self) -> str:
        return "".join(json_pieces(self))

    def __repr__(self) -> str:
        from . import wording

        return f"<Report: {wording.headline(self.summary)}>"

    def __str__(self) -> str:
        from .._render import joined
        from . import terminal

        return "\n".join(map(joined, terminal.lines(self)))

    def _heal(self, body: bytes, proceeded: int | None) -> AuditedHeal:
        heal: AuditedHeal = pickle.loads(zlib.decompress(body))
        accepted = tuple(map(self._reasons.get, judgement_of(heal).fingerprints))
        return attrs.evolve(heal, proceeded=None if proceeded is None else bool(proceeded), accepted=accepted)

    def _count(self, rows: str) -> int:
        return int(self._database.execute(f"SELECT count(*) {rows}").fetchone()[0])

    def _answers(self, column: str) -> dict[str, int]:
        tests = {"yes": "IS 1", "no": "IS 0", "unknown": "IS NULL"}
        return {name: self._count(f"FROM graded WHERE {column} {test}") for name, test in tests.items()}

    def _outcomes(self, condition: str) -> dict[str, int]:
        tests = {"allow": "= 3", "unproven": "= 2", "reject": "< 2"}
        return {name: self._count(f"FROM graded WHERE {condition} AND grade {test}") for name, test in tests.items()}

    def _distribution(self, table: str, column: str) -> dict[str, float] | None:
        if not (count := self._count(f"FROM {table} WHERE {column}")):
            return None
        query = f"SELECT {column} FROM {table} WHERE {column} ORDER BY {column} LIMIT 1 OFFSET ?"
        ranks = {"min": 0, "median": (count - 1) // 2, "p90": -(-9 * count // 10) - 1, "max": count - 1}
        return {name: self._database.execute(query, [rank]).fetchone()[0] for name, rank in ranks.items()}


def add(report: Report, record: Record, judgement: Judgement) -> None:
    verdict = judgement.verdict
    heal = AuditedHeal(record.id, record.file, record.line, record.proceeded, record.passed, judgement)
    grade = "reproduced" if any(each.evidence == "reproduced" for each in verdict.findings) else verdict.outcome
    keys = map(ascii, (record.id, judgement.site, (verdict.heal, judgement.fingerprints, grade)))
    row = (
        *keys, GRADES.index(grade), bool(judgement.marks), record.proceeded, record.passed, _size(verdict.heal),
        round(1000 * judgement.seconds, 1), zlib.compress(pickle.dumps(heal), 1),
    )  # fmt: skip
    number = report._database.execute("INSERT INTO heals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).lastrowid
    findings = [
        (number, name, len(each.path)) for name, each in zip(judgement.fingerprints, verdict.findings, strict=True)
    ]
    report._database.executemany("INSERT INTO findings VALUES (?, ?, ?)", findings)


def _size(heal: str) -> int:
    lines = [line for line in heal.split("\n") if line.strip()]
    return (
        sum(line[0] in "+-" and line[:3] not in ("+++", "---") for line in lines)
        if heal.startswith("--- ")
        else len(lines)
    )


def note(report: Report, item: Ending | Fault) -> None:
    if isinstance(item, Fault):
        report._database.execute("INSERT INTO faults VALUES (?)", [pickle.dumps(item)])
    else:
        report._database.execute("REPLACE INTO endings VALUES (?, ?)", (ascii(item.id), item.proceeded))


def accept(report: Report, reasons: dict[str, str]) -> None:
    report._reasons |= reasons
    report._database.executemany("REPLACE INTO accepted VALUES (?)", ([ascii(each)[1:-1]] for each in reasons))


def find(report: Report, fingerprint: str) -> tuple[AuditedHeal, Finding] | None:
    query = "SELECT body, proceeded FROM graded WHERE number = (SELECT heal FROM findings WHERE fingerprint = ?)"
    for row in report._database.execute(query, [ascii(fingerprint)[1:-1]]):
        heal = report._heal(*row)
        return heal, heal.verdict.findings[judgement_of(heal).fingerprints.index(fingerprint)]
    return None


def sites(report: Report, shown: int) -> Iterator[Site]:
    """Worst first, each with its `shown` worst heals."""
    database = report._database
    each_site = f"SELECT site, count(*), count(DISTINCT variant) FROM graded GROUP BY site ORDER BY {_WORST_FIRST}"
    each_heal = (
        "SELECT min(number), min(grade), count(*), sum(passed IS 1) FROM graded WHERE site = ? "
        f"GROUP BY variant ORDER BY {_WORST_FIRST} LIMIT ?"
    )
    for site, count, different in database.execute(each_site):
        worst = []
        for number, grade, repeats, passed in database.execute(each_heal, (site, shown)):
            row = database.execute("SELECT body, proceeded FROM graded WHERE number = ?", [number]).fetchone()
            worst.append(Repeats(report._heal(*row), GRADES[grade], repeats, passed))
        yield Site(count, different, tuple(worst))


def json_pieces(report: Report) -> Iterator[str]:
    """One heal a line."""
    groups = {
        "errors": map(attrs.asdict, report.errors),
        "sites": (
            {
                "site": worst.first.verdict.scope.site,
                "heals": site.count,
                "different": site.different,
                "worst": worst.first.id,
            }
            for site in sites(report, 1)
            for worst in site.worst
        ),
        "heals": map(as_data, report),
    }
    yield json.dumps({"version": FORMAT_VERSION, "summary": report.summary}, indent=2).removesuffix("\n}")
    for key, entries in groups.items():
        yield f',\n  "{key}": ['
        yield from (f"{',' * bool(index)}\n    {json.dumps(entry)}" for index, entry in enumerate(entries))
        yield "\n  ]"
    yield "\n}\n"
