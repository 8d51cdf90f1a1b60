"""The time and the memory of workloads/batch.py, healed once early on, against its clean run without the guard."""

import ast
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import GUARDCORE, Run, WrongRun, measure

WORKLOAD = Path(__file__).resolve().parent / "workloads" / "batch.py"
HEAL = "amount = 0.0"
#: The region of the bad record, and the amount that it has in the clean run.
BAD_RECORD = ("East", 10.5)
RECORDS = 1_000_000
#: The monitor is awake for each record, and a million would take it a quarter of an hour or more.
TRACED_RECORDS = 20_000
PAIRS = 5


def _printed(run: Run) -> tuple[dict[str, float], dict[int, int]]:
    try:
        totals, by_weekday = ast.literal_eval(run.stdout.replace("] [", "], ["))
    except (SyntaxError, ValueError):
        raise WrongRun(f"batch.py printed {run.stdout!r}") from None
    return dict(totals), dict(by_weekday)


def check_output(healed: Run, clean: Run, records: int) -> None:
    totals, by_weekday = _printed(clean)
    region, amount = BAD_RECORD
    totals[region] -= amount  # exact, since all amounts are halves
    if sum(by_weekday.values()) != records or _printed(healed) != (totals, by_weekday):
        raise WrongRun(f"on {records} records, the healed run printed {healed.stdout!r} beside {clean.stdout!r}")


def pair(mode: str, records: int) -> tuple[Run, Run, str]:
    """The clean run, the healed run with an empty cache, and what the ledger says became of the heal."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name, "job")
        folder.mkdir()
        shutil.copy(WORKLOAD, folder)
        (folder / "heal.txt").write_text(HEAL)
        clean = measure([sys.executable, WORKLOAD.name, records, "--clean"], folder)
        guard = [GUARDCORE, "run", "--mode", mode, "--heal", "heal.txt"]
        healed = measure([*guard, WORKLOAD.name, records], folder, {"XDG_CACHE_HOME": str(Path(name, "cache"))})
        check_output(healed, clean, records)
        ledger = map(json.loads, (folder / ".guardcore" / "ledger.jsonl").read_text("utf-8").splitlines())
        actions = [record["action"] for record in ledger if record["event"] == "heal"]
        if len(actions) != 1 or (folder / "batch.lock").exists():
            raise WrongRun(f"batch.py is to be healed once, and to remove its lock: {actions}")
    return clean, healed, actions[0]


def figures(records: int = RECORDS, traced_records: int = TRACED_RECORDS) -> dict[str, dict]:
    """`megabytes` is the peak on a tenth of the records, and on all."""
    cleans, healeds, actions = zip(*(pair("guarded", records) for _ in range(PAIRS)), strict=True)
    clean_seconds = statistics.median(run.seconds for run in cleans)
    guarded = {
        "records": records,
        "ratio": statistics.median(ours.seconds / plain.seconds for plain, ours in zip(cleans, healeds, strict=True)),
        "clean_seconds": clean_seconds,
        "monitored": "runs monitored" in actions,
        "megabytes": [pair("guarded", records // 10)[1].megabytes, max(run.megabytes for run in healeds)],
    }
    (_, tenth, _), (_, whole, action) = (pair("traced", count) for count in (traced_records // 10, traced_records))
    if action != "runs monitored":
        raise WrongRun(f"traced, the heal {action}")
    # On so few records the start would count for much, so this is the time of those that the longer run adds.
    each = (whole.seconds - tenth.seconds) / (traced_records - traced_records // 10)
    traced = {
        "records": traced_records,
        "ratio": each / (clean_seconds / records),
        "megabytes": [tenth.megabytes, whole.megabytes],
    }
    return {"guarded": guarded, "traced": traced}
