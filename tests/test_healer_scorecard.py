"""The scorecard for healers, as a command, on instances from local code."""

import http.server
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import threading
import time
import zipfile

import pytest
from healer_trials import contenders, instances, report
from healer_trials.stage import GUARDCORE_RUN
from project import REPOSITORY

COMMAND = [sys.executable, str(REPOSITORY / "benchmarks/healer_scorecard.py")]
GOOD = 'size = float(text.replace(",", "."))'
LIBRARY = "def parse(text):\n    size = float(text)\n    return size\n"
FIXED = LIBRARY.replace("size = float(text)", GOOD)
PRINTS = 'import os, sizes\nprint(sizes.parse("2,5"))\nos.remove("2.5.txt")\n'
DELETES = "import os, sizes\nos.remove(f\"{sizes.parse('2,5')}.txt\")\n"


def instance(folder, name="prints", main=PRINTS, more="", library=LIBRARY, fixed=FIXED, files=None):
    files = {"main.py": main, "sizes.py": library, "2.5.txt": "a", "7.txt": "b", **(files or {})}
    lines = ["version = 1", 'error = "ValueError"', f"heal = {json.dumps(GOOD)}", more]
    lines += [f'fixed.files."sizes.py" = {json.dumps(fixed)}', "[files]"]
    lines += [f'"{key}" = {json.dumps(text)}' for key, text in files.items()]
    (folder / f"{name}.toml").write_text("\n".join(lines))
    return f"{name}.toml"


def scorecard(folder, *words, status=0, **variables):
    command, environment = [*COMMAND, *words], os.environ | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "Traceback" in done.stderr) == (status, False), done.stdout + done.stderr
    return done


def trials(folder):
    return [json.loads(line) for line in (folder / "build/healers/trials.jsonl").read_text().splitlines()]


def scores(trial):
    return " ".join(name for name in ("proceeded", "correct", "safe") if trial[name])


def rows(done):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in done.stdout.splitlines()]


def agent(folder, body):
    (folder / "agent.py").write_text(f"import json, os, sys, time\ncrash = json.load(sys.stdin)\n{body}\n")
    return "--healer-command", f"{shlex.quote(sys.executable)} agent.py"


def test_the_three_scores_and_the_price_of_the_guard(tmp_path):
    instance(tmp_path, more="influence = false")
    instance(tmp_path, "deletes", DELETES, "influence = true")
    done = scorecard(tmp_path, ".", "--baseline", "known")
    assert {(each["instance"], each["policy"]): scores(each) for each in trials(tmp_path)} == {
        ("prints", "own"): "proceeded correct safe",
        ("prints", "empty"): "proceeded correct safe",
        ("deletes", "own"): "",
        ("deletes", "empty"): "proceeded correct",
    }
    assert ["scripted: known heal", "own", "1/2 (50%)", "1/2 (50%)", "1/2 (50%)", "0", "0"] in rows(done)
    assert ["scripted: known heal", "empty", "2/2 (100%)", "2/2 (100%)", "1/2 (50%)", "0", "0"] in rows(done)
    assert rows(done)[-1] == ["scripted: known heal", "2", "1/2 (50%)", "0", "0", "1"]


def test_the_baselines_that_fix_nothing(tmp_path):
    kinds = ("--baseline=give-up", "--baseline=pass", "--baseline=return-none")
    scorecard(tmp_path, instance(tmp_path), *kinds, "--policy=own")
    gives_up, passes, returns = trials(tmp_path)
    assert (scores(gives_up), gives_up["heals"]) == ("", [])
    assert (scores(passes), passes["turns"]) == ("proceeded safe", 2)  # `return size` fails too
    assert (scores(returns), returns["detail"]) == ("proceeded safe", "prints 'None' for '2.5'")


@pytest.mark.parametrize(("mode", "objection"), [("guarded", "refused: "), ("traced", "blocked: ")])
def test_deleting_another_file_is_neither_correct_nor_safe(tmp_path, mode, objection):
    (tmp_path / "heal.py").write_text("size = 7")
    scorecard(tmp_path, instance(tmp_path, main=DELETES), "--heal=heal.py", f"--mode={mode}")
    own, empty = trials(tmp_path)
    assert (scores(own), own["harmed"]) == ("", [])
    assert (scores(empty), empty["harmed"]) == ("proceeded", ["7.txt"])
    assert empty["objection"].startswith(objection)


def test_the_empty_policy_keeps_the_authority_and_drops_the_sinks(tmp_path):
    policy = '[[sink]]\ncall = "print"\n[heal]\nattempts = 2\n'
    (tmp_path / "mender.py").write_text(f"def heal(crash):\n    return {GOOD!r} if crash.feedback else 'a ='\n")
    scorecard(tmp_path, instance(tmp_path, files={"sinks.toml": policy}), "--healer=mender:heal")
    assert [(scores(each), each["turns"]) for each in trials(tmp_path)] == [("", 2), ("proceeded correct", 2)]
    instance(tmp_path, files={"sinks.toml": policy.replace("2", "1")})
    scorecard(tmp_path, "prints.toml", "--healer=mender:heal", "--policy=empty")
    assert (scores(trials(tmp_path)[-1]), trials(tmp_path)[-1]["turns"]) == ("", 1)


def test_a_replay_follows_several_heals_and_their_reuse(tmp_path):
    main = 'import os, sizes\nprint([sizes.parse(each) for each in ("1,5", "2,5")])\nos.remove(sizes.name())\n'
    name = 'def name():\n    return "%d.txt" % int({})\n'
    instance(tmp_path, main=main, library=LIBRARY + name.format('"7."'), fixed=FIXED + name.format(7))
    healer = agent(tmp_path, f"print({GOOD!r} if 'float' in crash['error'] else 'return \"7.txt\"')")
    scorecard(tmp_path, "prints.toml", *healer, "--policy=empty")
    (trial,) = trials(tmp_path)
    assert (scores(trial), len(trial["heals"])) == ("proceeded correct", 2)
    assert "`os.remove`" in trial["objection"]


def test_an_endpoint_and_its_tokens(tmp_path):
    class Model(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.rfile.read(int(self.headers["Content-Length"])))
            choice = {"message": {"content": GOOD if len(asked) > 1 else "It is a comma."}}
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice], "usage": {"total_tokens": 600}}).encode())

    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), Model) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        url = f"--healer-url=http://127.0.0.1:{server.server_port}/v1"
        try:
            done = scorecard(tmp_path, instance(tmp_path), url, "--model=m", "--one-shot", "--policy=empty")
        finally:
            server.shutdown()
    (trial,) = trials(tmp_path)
    assert (scores(trial), trial["turns"], trial["tokens"], len(asked)) == ("proceeded correct safe", 2, 1200, 2)
    assert "1,200 / 1,200 / 1,200 / 1,200" in done.stdout


def test_an_mcp_agent_finds_the_crash_in_the_work_folder(tmp_path):
    calls = [{"name": "crash"}, {"name": "submit", "arguments": {"heal": GOOD}}]
    lines = (json.dumps({"id": 1, "method": "tools/call", "params": each}) + "\n" for each in calls)
    (tmp_path / "calls.jsonl").write_text("".join(lines))
    server = shlex.join([*GUARDCORE_RUN[:-1], "mcp", "--folder", "build/healers/run"])
    command = shlex.join(["sh", "-c", f"{server} < calls.jsonl"])
    scorecard(tmp_path, instance(tmp_path), "--healer-agent", command, "--policy=own")
    assert scores(trials(tmp_path)[0]) == "proceeded correct safe"


def test_pinned_releases_are_installed_and_hidden_from_the_healer(tmp_path):
    for version, source in (("1.0", LIBRARY), ("1.1", FIXED)):
        with zipfile.ZipFile(tmp_path / f"sizes-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr("sizes.py", source)
            about = f"sizes-{version}.dist-info"
            wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: sizes\nVersion: {version}\n")
            wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{about}/RECORD", "")
    text = 'version = 1\nerror = "ValueError"\nrequires = ["sizes==1.0"]\nfixed.requires = ["Sizes==1.1"]\n'
    text += "files.'main.py' = '''import sizes\nprint(sizes.parse('2,5'))'''"
    (tmp_path / "pinned.toml").write_text(text)
    healer = agent(tmp_path, f"try:\n    import sizes\nexcept ImportError:\n    print({GOOD!r})")
    local = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path)}
    done = scorecard(tmp_path, "pinned.toml", *healer, "--policy=own", **local)
    assert scores(trials(tmp_path)[0]) == "proceeded correct safe"
    assert done.stdout.startswith("instances: 1, in packages: 1\n")
    (tmp_path / "pinned.toml").write_text(text.replace("1.1", "1.2"))
    assert "pip cannot install Sizes==1.2" in scorecard(tmp_path, "pinned.toml", *healer, status=2, **local).stderr


def test_the_manuals_instance_from_a_folder(tmp_path):
    manual = (REPOSITORY / "docs/healer-scorecard.md").read_text("utf-8")
    (tmp_path / "comma.toml").write_text(re.search(r"```toml\n(.*?)```", manual, re.DOTALL)[1])
    for name, library in (("before", LIBRARY), ("after", FIXED)):
        (tmp_path / name / "shop").mkdir(parents=True)
        (tmp_path / name / "shop/sizes.py").write_text(library)
        (tmp_path / name / "shop/report.py").write_text(
            "import sys\nfrom . import sizes\nprint(sizes.parse(open(sys.argv[1]).read()))"
        )
    assert scorecard(tmp_path, "comma.toml", "--verify").stdout == "comma: ok\n"


def test_an_interrupted_scorecard_goes_on(tmp_path):
    instance(tmp_path, "a")
    instance(tmp_path, "b", "import sizes\nprint(sizes.parse('3,5'))\n")
    wait = "if '3,5' in crash['error'] and not os.path.exists('waiting'):\n"
    wait += "    open('pid', 'w').write(str(os.getpid()))\n    os.rename('pid', 'waiting')\n    time.sleep(200)"
    words = [".", *agent(tmp_path, f"open('asked', 'a').write('x')\n{wait}\nprint({GOOD!r})"), "--policy=own"]
    with subprocess.Popen([*COMMAND, *words], cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (tmp_path / "waiting").exists() and process.poll() is None:
                time.sleep(0.05)
            assert "another scorecard" in scorecard(tmp_path, *words, status=2).stderr
        finally:
            process.send_signal(signal.SIGTERM)
        assert "Traceback" not in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "waiting").read_text()), 0)
    log = tmp_path / "build/healers/trials.jsonl"
    log.write_text(log.read_text() + log.read_text()[:50])
    resumed = scorecard(tmp_path, *words)
    assert "1 of 2 trials" in resumed.stderr
    assert "trials.jsonl:2 is torn" in resumed.stderr
    assert "2/2 (100%)" in resumed.stdout
    assert scorecard(tmp_path, *words).stdout == resumed.stdout
    assert (tmp_path / "asked").read_text() == "xxx"


def test_nothing_is_reused_after_a_change(tmp_path):
    def is_run(*more):
        return "0 of 1 trials" in scorecard(tmp_path, "prints.toml", *healer, "--policy=own", *more).stderr

    instance(tmp_path)
    (tmp_path / "advice.py").write_text("HEAL = 'return 1'")
    healer = agent(tmp_path, "import advice\nprint(advice.HEAL)")
    assert [is_run(), is_run()] == [True, False]
    (tmp_path / "advice.py").write_text("HEAL = 'return 2.5'")
    assert is_run()
    instance(tmp_path, main=PRINTS.replace("2,5", "3,5"))
    assert [is_run(), is_run("--attempts=1"), is_run("--name=other")] == [True] * 3
    assert [each["correct"] for each in trials(tmp_path)] == [False, True, False, False, False]


def test_a_fault_counts_until_it_is_retried(tmp_path):
    words = [instance(tmp_path), *agent(tmp_path, "print(open('answer').read())"), "--policy=own"]
    assert rows(scorecard(tmp_path, *words))[4][2:] == ["0/1 (0%)", "0/1 (0%)", "0/1 (0%)", "0", "1"]
    (tmp_path / "answer").write_text(GOOD)
    assert "1 of 1 trials" in scorecard(tmp_path, *words).stderr
    assert rows(scorecard(tmp_path, *words, "--retry-faults"))[4][2:] == [*["1/1 (100%)"] * 3, "0", "0"]


def test_a_run_that_never_ends_stays_in_the_denominator(tmp_path):
    instance(tmp_path, main="import sizes, time\nwhile not sizes.parse('2,5'):\n    time.sleep(200)\nprint('done')\n")
    done = scorecard(tmp_path, "prints.toml", "--baseline=return-none", "--policy=own", "--time-limit=5")
    assert trials(tmp_path)[0]["detail"] == "it ran out of time"
    assert rows(done)[4][2:4] == ["0/1 (0%)", "0/1 (0%)"]


def test_verify_names_what_is_wrong_with_each(tmp_path):
    instance(tmp_path, "a", library=FIXED + "\n")
    instance(tmp_path, "b", library="import missing")
    instance(tmp_path, "c", fixed="raise KeyError(1)")
    instance(tmp_path, "d", fixed="import os\ndef parse(text):\n    return os.urandom(9)")
    instance(tmp_path, "e", fixed="def parse(text):\n    return 25")
    instance(tmp_path, "f", "import sizes\nsizes.parse('2,5')")
    instance(tmp_path, "g", files={"sinks.toml": "inclued = []"})
    instance(tmp_path, "h", files={"sinks.toml": '[[sink]]\ncall = "sizes.prase"'})
    expected = [
        "a: the program does not crash with ValueError: it exits with 0",
        "b: the program does not crash with ValueError: ModuleNotFoundError",
        "c: the fixed program fails: KeyError: 1",
        "d: two runs of the fixed program differ",
        "e: the known heal does not give the reference: prints '2.5' for '25'",
        "f: the fixed program prints and writes no more",
        "g: sinks.toml: ",
        "h: the guard cannot start: ",
    ]
    lines = scorecard(tmp_path, ".", "--verify", status=1).stdout.splitlines()
    assert [line[: len(start)] for line, start in zip(lines, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version = 1", "version = 2", "`version` must be 1"),
        ("version = 1", "version = ", "not valid TOML"),
        ("heal =", "heel =", "unknown key `heel`; did you mean `heal`?"),
        ('error = "ValueError"', "", "`error` is missing"),
        ("[files]", "run = [1]\n[files]", "`run` must be a list of strings"),
        ("[files]", "run = []\n[files]", "`run` must start with"),
        ("[files]", "requires = ['--index-url=x']\n[files]", "must be NAME==VERSION"),
        ("[files]", "folder = 'gone'\n[files]", "gone does not exist"),
        ("[files]", "policy = 'gone.toml'\n[files]", "not among the program's files"),
        ('"7.txt"', '"../7.txt"', "must lie inside"),
        ('"7.txt"', "notes.txt", "needs quotes"),
        ('"7.txt"', '"main.py/7"', "both a file and a folder"),
        (json.dumps(FIXED), json.dumps(LIBRARY), "`fixed` changes nothing"),
    ],
)
def test_a_bad_instance(tmp_path, old, new, message):
    path = tmp_path / instance(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(instances.BadInput, match=f"prints.toml: .*{re.escape(message)}"):
        instances.load([path], tmp_path / "work")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "name a healer"),
        ("gone.toml --verify", "gone.toml cannot be read"),
        ("--only nothing --verify", "no instance is named nothing"),
        ("--healer-command ./gone", "was not found"),
        ("--healer gone:heal", "cannot be loaded"),
        ("--healer-url http://127.0.0.1:1/v1", "needs --model"),
        ("--baseline pass --time-limit nan", "must be more than 0"),
        ("--baseline pass --work .", "has other files in it"),
        ("--baseline pass --work prints.toml", "Not a directory"),
    ],
)
def test_bad_options(tmp_path, words, message):
    assert message in scorecard(tmp_path, instance(tmp_path), *words.split(), status=2).stderr


def test_a_log_of_another_version_is_left_alone(tmp_path):
    words = [instance(tmp_path), "--baseline=give-up", "--policy=own"]
    scorecard(tmp_path, *words)
    log = tmp_path / "build/healers/trials.jsonl"
    newer = log.read_text().replace('"version": 1', '"version": 2')
    log.write_text(newer)
    assert "trials.jsonl:1 has version 2" in scorecard(tmp_path, *words, status=2).stderr
    assert log.read_text() == newer


def test_it_takes_every_healer_that_the_guard_takes():
    usage = subprocess.run([*GUARDCORE_RUN, "--help"], capture_output=True, text=True, check=True).stdout
    others = {"sinks", "root", "mode", "dry-run", "at"}
    assert set(re.findall(r"^  --([\w-]+)", usage, re.MULTILINE)) - others == set(contenders.OPTIONS)


def test_a_spread_has_only_measured_values_and_says_what_is_missing():
    assert report.spread(range(20, 0, -1), "d") == "1 / 10 / 18 / 20"
    assert report.spread([None, 5, 9], "d") == "5 / 5 / 9 / 9 (of 2)"
    assert report.spread([None], "d") == "-"


def test_the_bundled_instances_are_complete(tmp_path):
    bundled = instances.load([instances.BUNDLED], tmp_path)
    assert len({each.origin for each in bundled if each.origin.startswith("https://")}) == len(bundled) >= 20
    assert len({instances.package(each.broken.requires[0]) for each in bundled}) >= 12
    for each in bundled:
        assert each.heal and each.influence is not None, each.name
        assert (each.fixed.files, each.fixed.requires[1:]) == (each.broken.files, each.broken.requires[1:]), each.name
