"""Secrets stay home. The values here are made up, and joined so that no scanner takes them for real ones."""

import json

import lane
import pytest

from guardcore._secrets import Secrets, is_secret_name


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("key {}", "AKIA" + "Q7" * 8),
        ("with {} set", "ghp_" + "a" * 36),
        ("'{}'", "sk-proj-" + "b" * 24),
        ("{}", "eyJ" + "hbGciOi" * 2 + ".e30.c2ln"),
        ("postgres://ann:{}@db/x", "p@ss.1"),
        ("Authorization: Bearer {}", "abc.def"),
        ("https://h/x?a=1&access_token={}&b=2", "zzz"),
        ("host=db password={} user=ann", "hunter"),
        ("db_password: {}", "hunter"),
        ("['mysql', '--password', '{}']", "hunter2"),
        ("mysql --password {}", "hunter"),
        ('{{"apiKey": "{}"}}', "two words"),
        ('"{{\\"secret\\": \\"{}\\"}}"', "inner"),
        ("headers['X-Api-Key'] = '{}'", "abc"),
        ("SECRET_KEY: str = b'{}'", "abc"),
        ("-----BEGIN RSA PRIVATE " + "KEY-----\n{}\n", "cut off"),
        ("value {}", "q9Xv2LmZ7tRb4KpW8sNd1YhC6fGj3AeU"),
    ],
)
def test_shapes(text, secret):
    redacted = Secrets().redact(text.format(secret))
    assert secret not in redacted
    assert "<redacted>" in redacted
    assert redacted.count("\n") == text.count("\n")


@pytest.mark.parametrize(
    "code",
    [
        "connect(user=user, password=password)",
        "token = next(tokens)",
        'fields = ["user", "password", "email"]',
        'author, max_tokens, sort_key = "ann", 10, "day"',
        'TOKEN_FILE = "/run/token"',
        'commit = "9fceb02d0ae598e95dc970b74767f19372d61af8"',
        'url = f"https://{user}:{password}@{host}"',
        "# Basic validation of /srv/Reports2026/AnnualSummaryForTheBoard_v2",
    ],
)
def test_ordinary_code_is_left_alone(code):
    assert Secrets().redact(code, is_code=True) == code


def test_names():
    assert all(map(is_secret_name, ["PGPASSWORD", "dbPass", "STRIPE_KEY", "x-api-key", "client_secret", "Set-Cookie"]))
    assert not any(map(is_secret_name, ["PWD", "key", "passed", "author", "tokenizer", "SSH_AUTH_SOCK", "secretary"]))


def test_nothing_that_leaves_the_program_has_one(project):
    secrets = ["first-secret", "second-secret", "third-secret", "fourth-secret", "fifth-secret"]
    project.write("settings.py", f"import ops\nSIGNING_KEY = {secrets[3]!r}\n")
    project.write("db.ini", f"[db]\npassword = {secrets[1]}\n")
    job = f"""
        import configparser, dataclasses, os, sys, ops, settings
        @dataclasses.dataclass
        class Login:
            user: str
            password: str
        def connect(login, headers, copy):
            port = int(f"{{login.password}} {{os.environ['SERVICE_TOKEN']}} {{settings.SIGNING_KEY}}")
            ops.send(headers, password={secrets[4]!r}) if len(sys.argv) > 9 else None
        parser = configparser.ConfigParser()
        parser.read("db.ini")
        connect(Login("ann", parser["db"]["password"]), [("X-Auth", "third-" + "secret")], parser["db"]["password"])
        """
    body = f"""
        probes = ["login", "print(login, headers, copy)", "copy[::-1], list(login.password)",
                  "dict(os.environ)['SERVICE_TOKEN']",
                  "raise ValueError(settings.SIGNING_KEY)", "open('db.ini').read()"]
        show([crash.brief, crash.traceback, crash.read("db.ini"), crash.read("settings.py"), crash.search("second-s")])
        show([crash.probe(each) for each in probes])
        show([crash.check("headers = 1").to_json(), crash.submit("headers = 1"), crash.feedback])
        show([crash.submit("port = int(copy)"), crash.to_dict()])
        return "port = len({secrets[1]!r})"
        """
    done = lane.with_healer(project, body, job=job, env={"SERVICE_TOKEN": secrets[0]})
    assert done.returncode == 0, done.stderr
    everything = json.dumps([done.shown, project.ledger()])
    assert [each for each in [*secrets, secrets[1][::-1]] if each in everything] == []
    assert "Login(user='ann', password='<redacted>')" in done.shown[0][0]
    assert done.shown[1][2].startswith("('*************', ['*', ")
    assert done.shown[0][4] == "(no match)"
    report = json.loads(project.command("audit", ".guardcore", "--format", "json").stdout)
    assert report["heals"][-1]["verdict"] == "unproven"


def test_the_ledger_hides_them_in_the_command(project):
    project.write("main.py", "value = {}['k']\n")
    project.run("value = 1", program=["main.py", "--token", "abc", "--db-password=def", "--day", "1"])
    assert project.ledger()[0]["command"][-5:] == ["--token", "<redacted>", "--db-password=<redacted>", "--day", "1"]
