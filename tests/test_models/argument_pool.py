"""Arguments for the functions of the library tables. Each is an expression, so that every call gets fresh objects."""

# Tried in every position. No text names anything outside the working folder, and numbers are small.
POOL = [
    *("0", "1", "2", "12", "2024", "0.5", "None"),
    *("'a'", "'a.txt'", "'a b&c=1'", "'12'", "'utf-8'", "'%Y'", "'B'", "'$HOME'", "'<a><b>t</b></a>'", "'10.0.0.1'"),
    *("'2024-01-02'", "'Tue, 02 Jan 2024 03:04:05 +0000'", "b'a'", "b'MFRGGZDF'", "b'1234'", "bytearray(b'1234')"),
    *("(1, 2)", "[1, 2, 4]", "['a', 'b']", "[[1], [2]]", "{'a': [1]}", "[('a', 'b')]", "spy", "Path('a.txt')"),
    *("io.StringIO('<a>t</a>')", "io.BytesIO(b'<a>t</a>')", "element()", "Decimal('1.5')", "moment"),
    *("datetime.timedelta(1)", "time.gmtime(0)"),
]

# Objects whose methods the tables describe.
RECEIVERS = {
    "datetime.date": "moment.date()",
    "datetime.datetime": "moment",
    "datetime.time": "moment.time()",
    "datetime.timedelta": "datetime.timedelta(1)",
    "datetime.timezone": "datetime.UTC",
    "decimal.Decimal": "Decimal('10')",
    "email.message.Message": "message()",
    "email.policy.Compat32": "email.policy.compat32",
    "email.policy.EmailPolicy": "email.policy.default",
    "fractions.Fraction": "fractions.Fraction(1, 3)",
    "ipaddress.IPv4Network": "ipaddress.ip_network('10.0.0.0/30')",
    "re.Match": "re.match('(?P<a>a)(b)?', 'a')",
    "re.Pattern": "re.compile('a')",
    "statistics.NormalDist": "statistics.NormalDist()",
    "string.Template": "string.Template('$a')",
    "subprocess.CompletedProcess": "subprocess.CompletedProcess(['a'], 0)",
    "urllib.parse.ParseResult": "urllib.parse.urlparse('a')",
    "xml.etree.ElementTree.Element": "element()",
}

# Calls that the pool would not hit upon.
HINTS = {
    "base64.a85decode": ["b'@/'"],
    "binascii.a2b_uu": ["b'!80  '"],
    "bz2.decompress": ["bz2.compress(b'a')"],
    "datetime.datetime.combine": ["moment, moment.time()"],
    "datetime.datetime.strptime": ["'2024', '%Y'"],
    "datetime.timezone": ["datetime.timedelta(hours=1)"],
    "email.message_from_binary_file": ["io.BytesIO(b'To: a')"],
    "email.utils.mktime_tz": ["(2024, 1, 2, 3, 4, 5, 0, 1, -1, None)"],
    "gzip.decompress": ["gzip.compress(b'a', mtime=0)"],
    "hashlib.new": ["'md5', bytearray(b'a')"],
    "hashlib.pbkdf2_hmac": ["'md5', bytearray(b'a'), b'b', 1"],
    "hashlib.scrypt": ["b'a', salt=b'b', n=2, r=1, p=1"],
    "hmac.HMAC": ["b'a', bytearray(b'b'), 'md5'"],
    "hmac.digest": ["b'a', bytearray(b'b'), 'md5'"],
    "hmac.new": ["b'a', bytearray(b'b'), 'md5'"],
    "http.HTTPMethod": ["'GET'"],
    "http.HTTPStatus": ["200"],
    "importlib.metadata.version": ["'attrs'"],
    "inspect.getsource": ["element"],
    "ipaddress.IPv6Address": ["'::1'"],
    "ipaddress.collapse_addresses": ["[ipaddress.ip_network('10.0.0.0/30')]"],
    "ipaddress.summarize_address_range": ["*[ipaddress.ip_address(1)] * 2"],
    "lzma.decompress": ["lzma.compress(b'a', preset=0)"],
    "os.stat_result": ["range(10)"],
    "os.terminal_size": ["(1, 2)"],
    "re.sub": ["'a', spy, 'a'"],
    "re.subn": ["'a', spy, 'a'"],
    "socket.inet_ntop": ["socket.AF_INET, b'1234'"],
    "socket.inet_pton": ["socket.AF_INET, '10.0.0.1'"],
    "textwrap.indent": ["'a', 'b', spy"],
    "time.get_clock_info": ["'time'"],
    "time.strptime": ["'2024', '%Y'"],
    "tomllib.loads": ["'a = [1.5]'"],
    "unicodedata.is_normalized": ["'NFC', 'a'"],
    "unicodedata.lookup": ["'SPACE'"],
    "unicodedata.normalize": ["'NFC', 'a'"],
    "urllib.parse.urlunparse": ["['a'] * 6"],
    "urllib.parse.urlunsplit": ["['a'] * 5"],
    "urllib.request.Request": ["'http://a.invalid/', bytearray(b'a'), {'a': 'b'}"],
    "uuid.UUID": ["'12' * 16"],
    "uuid.uuid3": ["uuid.NAMESPACE_OID, 'a'"],
    "uuid.uuid5": ["uuid.NAMESPACE_OID, 'a'"],
    "xml.etree.ElementTree.ElementTree": ["file='a.xml'"],
    "xml.etree.ElementTree.parse": ["'a.xml'"],
    "zlib.decompress": ["zlib.compress(b'a')"],
    "zoneinfo.ZoneInfo": ["'UTC'"],
}

# Called with these arguments and no others, since the pool's could name a descriptor, a wait or a clock that is not
# the test's own. `fd()` opens a file in the working folder.
ONLY = {
    "csv.field_size_limit": ["", "1000"],
    "gc.collect": ["0"],
    "lzma.compress": ["bytearray(b'a'), preset=0"],
    "os.chdir": ["'sub'"],
    "os.close": ["fd()"],
    "os.fchdir": ["fd('sub', os.O_RDONLY)"],
    "os.fchmod": ["fd(), 0o600"],
    "os.fchown": ["fd(), -1, -1"],
    "os.fdatasync": ["fd()"],
    "os.fstat": ["fd()"],
    "os.fsync": ["fd()"],
    "os.ftruncate": ["fd(), 1"],
    "os.lseek": ["fd(), 0, os.SEEK_END"],
    "os.mkfifo": ["'fifo'"],
    "os.mknod": ["'node'"],
    "os.open": ["'new.txt', os.O_CREAT"],
    "os.pwrite": ["fd(), bytearray(b'x'), 1"],
    "os.pwritev": ["fd(), [b'x'], 1"],
    "os.read": ["fd(), 9"],
    "os.umask": ["0o77"],
    "os.write": ["fd(), bytearray(b'x')"],
    "os.writev": ["fd(), [b'x']"],
    "shutil.make_archive": ["'made', 'tar', 'sub'"],
    "shutil.unpack_archive": ["'a.zip', 'sub'"],
    "socket.setdefaulttimeout": ["5"],
    "sys.setrecursionlimit": ["2000"],
    "sys.setswitchinterval": ["0.01"],
    "time.clock_getres": ["time.CLOCK_MONOTONIC"],
    "time.clock_gettime": ["time.CLOCK_MONOTONIC"],
    "time.clock_gettime_ns": ["time.CLOCK_MONOTONIC"],
    "time.pthread_getcpuclockid": ["threading.get_ident()"],
    "time.sleep": ["0"],
    "uuid.uuid1": ["1"],
    "email.utils.make_msgid": ["domain='a'"],
}

# Never called: they reach the network, other processes, the terminal or the machine. So do rows that list such `calls`.
NEVER = """
    getpass.getpass os.chroot os.kill os.killpg os.popen os.sync os.system platform.architecture platform.platform
    platform.processor platform.uname os.getlogin socket.getaddrinfo socket.getfqdn
    socket.gethostbyname socket.socket time.clock_settime time.clock_settime_ns uuid.getnode
""".split()
NEVER_INSIDE = ("ftplib.", "http.client.", "httpx.", "requests.", "smtplib.", "socket.socket.", "subprocess.Popen")
