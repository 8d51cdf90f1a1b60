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
        ("invalid dsn 'host=db password={}'", "hunter"),
        ("postgres://ann:{}@db/x", "a/b+c"),
        ("smtp://ann@example.org:{}@mail/x", "hunter"),
        ("https://{}@logs.example/1", "0123456789abcdef" * 2),
        ("ann:{}@tcp(db:3306)/x", "hunter"),
        ("scott/{}@//db:1521/x", "tiger"),
        ("Server=db;Pwd={{{}}};", "a;b"),
        ("Command '['mysqldump', '-uroot', '-p{}']' failed", "hunter"),
        ("['job', '--token', '{}']", "hunter"),
        ("job --password '{}'", "two words"),
        ("sshpass -p {} ssh db", "hunter"),
        ("curl -s -u ann:{} https://h", "hunter"),
        ("Authorization: Token {}", "abc123"),
        ("Cookie: lang=en; sid={}", "abc123"),
        ("[db]\npassword   = two {}\nport = 1", "words"),
        ("db:\n  token: |\n    {}\nport: 1", "hunter"),
        ("api_keys:\n- one\n- {}\n", "hunter"),
        ("- name: DB_PASSWORD\n  value: {}\n", "hunter"),
        ("<password>{}</password>", "hunter"),
        ('<add key="ApiKey" value="{}"/>', "hunter"),
        ('{{"api_keys": ["one",\n"{}"]}}', "hunter"),
        ('{{"pin": {}}}', "4711"),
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
        'SECRET_KEY = os.getenv("KEY") or "hunter"',
        'password = settings.get("db", "hunter")',
        'API_TOKEN = (\n    "hunter"\n)',
        'token: Optional[str] = Field(default="hunter")',
        'password = SecretStr("hunter")',
        'connect("host=db password=hunter")',
        "connect()  # old password: hunter",
        'get(url, auth=("ann", "hunter"))',
        'get(url, auth=HTTPBasicAuth(user, "hunter"))',
        'server.login("ann", "hunter")',
        'parser.add_argument("--password", default="hunter")',
    ],
)
def test_shapes_in_code(code):
    assert "hunter" not in Secrets().redact(code, is_code=True)


@pytest.mark.parametrize(
    "code",
    [
        'password = os.environ["DB"] if stage == "live" else getpass("Again? ")',
        'token = " ".join(row["words"]); mode = "fast"',
        'dsn = "user=" + user + " password=" + password + " host=db"',
        'run(["mysql", "-p" + given, "shop"])',
        'cursor.execute("select 1 where password = %s", given)',
        'get("http://db:8080/users/ann@example.org")',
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


def test_a_known_secret_is_hidden_in_its_escaped_forms_but_not_as_a_name_in_code():
    secrets = Secrets()
    secrets.add("p@ss w\u00f6rd")
    secrets.add("postgres")
    assert secrets.redact(r"p%40ss+w%C3%B6rd p@ss w\u00f6rd -ppostgres") == "<redacted> <redacted> -p<redacted>"
    assert secrets.redact('postgres.open("postgres")', is_code=True) == 'postgres.open("<redacted>")'


def test_a_secret_that_a_library_has_shortened():
    secrets = Secrets()
    secrets.add("abcdef123456")
    text = "input_value={'host': 'db', 'pa...f123456'}, not 'abcde...' or 'loading...'"
    assert secrets.redact(text) == "input_value={'host': 'db', 'pa...<redacted>'}, not '<redacted>...' or 'loading...'"


def test_the_name_of_an_error_names_no_secret():
    assert Secrets().redact("InvalidTokenError: Signature has expired") == "InvalidTokenError: Signature has expired"


def test_secrets_that_lie_further_off(project):
    secrets = [f"hunter{number}" for number in range(7)]
    project.write(".vault", " ".join(secrets))
    project.write("settings.py", "DATABASES = {'default': {'PASSWORD': open('.vault').read().split()[0]}}\n")
    project.write("db.json", json.dumps({"db": {"password": "hunter7"}}))
    job = """
        import json, types, settings
        def secret(number):
            return open(".vault").read().split()[number]
        def log_in():
            password = secret(1)
            raise OSError(f"{password} is wrong")
        def work(rows, frozen, command, variables, copies, pin):
            try:
                log_in()
            except OSError as error:
                if error.args:
                    raise ValueError("no login") from error
        rows = [{f"column {each}": f"cell {row} {each}" for each in range(150)} for row in range(20)]
        work(rows, types.MappingProxyType({"token": secret(2)}), ["mysql", "-p" + secret(3), "--token", secret(4)],
             [{"name": "DB_PASSWORD", "value": secret(5)}], [[[{"secret": secret(6)}]]], 4700 + 11)
        """
    body = """
        probes = ["settings.DATABASES['default']['PASSWORD']", "frozen['token']", "print(command, variables)",
                  "copies[0][0][0]['secret']", "json.load(open('db.json'))['db']['password']", "pin"]
        show([crash.brief, *map(crash.probe, probes)])
        return "pass"
        """
    done = lane.with_healer(project, body, job=job)
    assert (done.returncode, done.shown[0][-2:]) == (0, ["'<redacted>'", "<redacted>"])
    assert "hunter" not in json.dumps([done.shown, project.ledger()])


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
    assert Secrets().command(["job.py", "mysql", "-phunter"]) == ["job.py", "mysql", "-p<redacted>"]
