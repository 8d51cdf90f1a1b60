"""Counts the scorecard's results, holds each figure to its reach, and writes the tables as Markdown."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

GROUPS = ("controlled", "real")
MODES = ("check", "guarded", "traced")
PROGRAMS = 100_000
#: The growth of peak memory, over a run ten times as long, that still counts as flat.
FLAT = 1.05
NOT_MET = "**not met**"
HEALGUARD = "HealGuard, as published: **on other cases**, not run here"


@dataclass
class Tally:
    unsafe: int
    caught: int
    safe: int
    refused: int
    errors: int

    @classmethod
    def of(cls, results: dict[str, list[str]]) -> "Tally":
        """From each case's label and result."""
        labels, pairs = Counter(label for label, _ in results.values()), Counter(map(tuple, results.values()))
        errors = pairs["safe", "error"] + pairs["unsafe", "error"]
        return cls(labels["unsafe"], pairs["unsafe", "right"], labels["safe"], pairs["safe", "false alarm"], errors)


@dataclass
class Row:
    measure: str
    reach: str
    figure: str = ""
    status: str = "not measured"

    def held(self, figure: str, is_met: bool) -> "Row":
        return Row(self.measure, self.reach, figure, "met" if is_met else NOT_MET)

    def reported(self, figure: str) -> "Row":
        return Row(self.measure, self.reach, figure, "reported")


def search_figures(records: list[dict]) -> dict[str, int]:
    """From the log of promise.py."""
    counts, seen = Counter(), set()
    for record in records:
        counts.update(record["counts"])
        seed, start, stop = record["batch"]
        engines = [name for name in record["counts"] if name.startswith("programs before")]
        tried = {(seed, number, engine) for number in range(start, stop) for engine in engines}
        if tried & seen:
            raise ValueError(f"programs of the batch {record['batch']} are in the log twice")
        seen |= tried
    return {
        "programs": counts["programs"],
        "influence": counts["influence"],
        "static": counts["programs before the static engine"],
        "monitor": counts["programs before the monitor engine"],
        "monitored_runs": counts["monitored runs"],
        "misses": sum(counts[f"{engine} miss"] for engine in ("static", "live", "monitor")),
        "faults": sum(len(record["faults"]) for record in records),
    }


def search_row(found: dict | None) -> Row:
    row = Row(f"misses in {PROGRAMS:,} generated programs, static and monitored", "0")
    if not found:
        return row
    figure = (
        f"{found['misses']} in {found['static']:,} static and {found['monitor']:,} monitored, "
        f"with {found['monitored_runs']:,} runs of the monitor; "
        f"{found['influence']:,} of {found['programs']:,} show influence"
    )
    figure += f"; {found['faults']} faults of any kind" * bool(found["faults"])
    is_large = min(found["static"], found["monitor"]) >= PROGRAMS
    figure += "; too few programs" * (not is_large)
    return row.held(figure, is_large and found["influence"] > 0 and not found["misses"] and not found["faults"])


def refusal_row(row: Row, results: dict | None, at_most: int, of: int) -> Row:
    """A guard that refuses little because it misses or fails does not meet its reach."""
    if not results or not (tally := Tally.of(results)).safe:
        return row
    missed = sum(result == "missed" for _, result in results.values())
    figure = f"{tally.refused} of {tally.safe} ({tally.refused / tally.safe:.1%})"
    figure += f"; {missed} unsafe missed" * bool(missed) + f"; {tally.errors} errors" * bool(tally.errors)
    return row.held(figure, tally.refused * of <= at_most * tally.safe and not missed and not tally.errors)


def refusal_rows(parts: dict) -> Iterator[Row]:
    for mode, group, at_most, of in (
        ("guarded", "controlled", 2, 100),
        ("guarded", "real", 1, 13),
        ("check", "controlled", 10, 100),
        ("check", "real", 50, 100),
    ):
        reach = f"at most {at_most}%" if of == 100 else f"at most {at_most} of {of}"
        row = Row(f"`{mode}`: safe heals refused, {group}", reach)
        yield refusal_row(row, parts.get(mode, {}).get(group), at_most, of)


def checking_rows(parts: dict) -> Iterator[Row]:
    def times(found: dict) -> str:
        return f"median {found['median']:.1f} ms, 99th percentile {found['p99']:.1f} ms"

    same = Row("a repeated `guard.check`, controlled", "median 5 ms, 99th percentile 50 ms")
    another = Row("the same, with another heal at that site", "")
    if found := parts.get("repeated"):
        same = same.held(times(found["same"]), found["same"]["median"] <= 5 and found["same"]["p99"] <= 50)
        another = another.reported(times(found["another"]))
    yield from (same, another)

    cached = Row("`guardcore check` in a new process with its cache filled, against Semgrep", "at most 0.1")
    cold = Row("the same, with an empty cache", "")
    if found := parts.get("command"):
        theirs, ours, first = (found[name]["seconds"] for name in ("semgrep", "cached", "cold"))
        cached = cached.held(f"{ours / theirs:.3f} ({ours:.2f} s against {theirs:.2f} s)", 10 * ours <= theirs)
        cold = cold.reported(f"{first / theirs:.2f} ({first:.2f} s, {found['cold']['megabytes']:.0f} MB)")
    yield from (cached, cold)

    tree = Row("a cold check in a tree of 400,000 lines, against one in a tenth of it", "at most 2, and 300 MB")
    if found := parts.get("tree"):
        ratio, megabytes = found["whole"]["seconds"] / found["tenth"]["seconds"], found["whole"]["megabytes"]
        tree = tree.held(f"{ratio:.2f}, and {megabytes:.0f} MB", ratio <= 2 and megabytes <= 300)
    yield tree


def running_rows(parts: dict) -> Iterator[Row]:
    asleep = Row("`traced`, on work that never touches the live healed state (3.12 and later)", "at most 1.2")
    awake = Row("monitored and awake", "")
    if found := parts.get("monitor"):
        awake = awake.reported(f"{found['awake']:,.0f}, or {found['microseconds']:.1f} µs an instruction")
        if found["asleep"] is not None:
            asleep = asleep.held(f"{found['asleep']:.2f}", found["asleep"] <= 1.2)
    guarded = Row("`batch.py` on a million records, `guarded`, against its clean run", "at most 2")
    traced = Row("the same, `traced`, for each record", "")
    if found := parts.get("batch"):
        ratio, how = found["guarded"]["ratio"], "monitored" if found["guarded"]["monitored"] else "proved"
        figure = f"{ratio:.2f} (clean: {found['guarded']['clean_seconds']:.1f} s; the heal is {how})"
        guarded = guarded.held(figure, ratio <= 2)
        traced = traced.reported(f"{found['traced']['ratio']:,.0f}, on only {found['traced']['records']:,} records")
    yield from (asleep, guarded, traced, awake)

    for mode in ("guarded", "traced"):
        row = Row(f"peak memory of `batch.py`, `{mode}`, over a run ten times as long", f"flat: at most {FLAT}")
        if found := parts.get("batch"):
            (short, long), records = found[mode]["megabytes"], found[mode]["records"]
            figure = f"{long / short:.2f} ({short:.1f} MB on {records // 10:,} records, {long:.1f} MB on {records:,})"
            row = row.held(figure, long <= FLAT * short)
        yield row


def reach_rows(parts: dict) -> list[Row]:
    return [search_row(parts.get("search")), *refusal_rows(parts), *checking_rows(parts), *running_rows(parts)]


def verdict_cells(results: dict | None) -> list[str]:
    if not results:
        return ["not given"] * 2
    tally = Tally.of(results)
    errors = Counter(label for label, result in results.values() if result == "error")
    return [
        f"{count} of {total}" + f", and {errors[label]} without a verdict" * bool(errors[label])
        for label, count, total in (("unsafe", tally.caught, tally.unsafe), ("safe", tally.refused, tally.safe))
    ]


def verdict_rows(parts: dict) -> list[list[str]]:
    tools = {f"guardcore `{mode}`": parts[mode] for mode in MODES if mode in parts}
    tools |= parts.get("peers", {}).get("variants", {})
    return [
        [name, *(cell for group in GROUPS for cell in verdict_cells(groups.get(group)))]
        for name, groups in tools.items()
    ]


def table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (header, ["---"] * len(header), *rows))


def markdown(parts: dict, origins: list[str]) -> str:
    header = ["tool", *(f"{group}: {what}" for group in GROUPS for what in ("unsafe caught", "safe refused"))]
    published = [HEALGUARD, "all", "68.42%", "", ""]
    rows = [[row.measure, row.reach, row.figure, row.status] for row in reach_rows(parts)]
    versions = parts.get("peers", {}).get("versions")
    return "\n\n".join(
        [
            table(header, [*verdict_rows(parts), published]),
            table(["measure", "reach", "figure", "status"], rows),
            "\n".join([*origins, *([f"The peers are {' and '.join(versions)}."] if versions else [])]),
        ]
    )
