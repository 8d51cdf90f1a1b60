"""The part of the hook that always runs. A host lets a call through on anything but exit status 2, so this process only
waits: the analysis runs in another, which has to say that the call may pass.

Most calls need no analysis. For their sake, this module imports next to nothing.
"""

import _signal  # type: ignore[import-not-found]
import _thread
import json
import os
import re
import sys

EDITORS = frozenset(
    "Edit MultiEdit Write NotebookEdit apply_patch file_editor str_replace_editor planning_file_editor edit "
    "write_file".split()
)
PASSES = b"passes"
#: Seconds. OpenHands waits for 60, the others for longer.
DEADLINE = 45.0
MAX_BYTES = 16 << 20
_DENIED = 2
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from guardcore._hook.deciding import main; main()"
_children: list[int] = []


def main(words: list[str]) -> int:
    try:
        options = _options(words)
        _watch(float(options.pop("--deadline", [DEADLINE])[-1]))
        data = sys.stdin.buffer.read(MAX_BYTES + 1)
        call = _call(data)
        folder = call.get("cwd") or call.get("working_dir")
        folder = folder if isinstance(folder, str) else os.getcwd()
        options.setdefault("--root", [folder])
        reason = _ask(call, folder, options) if _needs_analysis(call, options) else ""
    except ValueError as error:
        reason = str(error)
    if reason:
        _deny(reason)
    return _DENIED if reason else 0


def _deny(reason: str) -> None:
    shown = "".join(each if each.isprintable() or each == "\n" else ascii(each)[1:-1] for each in reason)
    try:  # noqa: SIM105
        os.write(2, f"guardcore: denied: {shown}\n".encode())
    except OSError:
        pass


def _end(reason: str) -> None:
    try:
        _deny(reason)
        for child in _children:
            os.kill(child, getattr(_signal, "SIGKILL", _signal.SIGTERM))
    finally:
        os._exit(_DENIED)


def _watch(seconds: float) -> None:
    if not 0 < seconds <= 86_400:
        raise ValueError("--deadline must be a number of seconds, above 0 and at most 86400")
    never = _thread.allocate_lock()
    never.acquire()

    def wait() -> None:
        never.acquire(timeout=seconds)
        _end(f"there was no verdict within {seconds:g} seconds")

    _thread.start_new_thread(wait, ())
    for name in ("SIGTERM", "SIGHUP", "SIGINT", "SIGQUIT"):
        if hasattr(_signal, name):
            _signal.signal(getattr(_signal, name), lambda *_: _end("the hook was interrupted"))


def _options(words: list[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    rest = iter(words)
    for word in rest:
        name, has_value, value = word.partition("=")
        if name not in ("--sinks", "--root", "--python", "--deadline"):
            raise ValueError(f"the hook has no option {word}; see guardcore hook --help")
        found.setdefault(name, []).append(value if has_value else next(rest, ""))
        if not found[name][-1] or (name == "--deadline" and not re.fullmatch(r"\d+\.?\d*|\.\d+", found[name][-1])):
            raise ValueError(f"{name} needs {'a number of seconds' if name == '--deadline' else 'a value'}")
    return found


def _call(data: bytes) -> dict[str, object]:
    if len(data) > MAX_BYTES:
        raise ValueError(f"the tool call has more than {MAX_BYTES:,} bytes")
    try:
        call = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"the tool call on standard input is not JSON: {error}") from None
    if not isinstance(call, dict) or not isinstance(call.get("tool_name"), str) or not call["tool_name"]:
        raise ValueError("the tool call must be a JSON object with a `tool_name`")
    return call


def _needs_analysis(call: dict[str, object], options: dict[str, list[str]]) -> bool:
    """A policy that names the tool has that name in its text. Parsing it would take longer than all the rest."""
    tool, given = str(call["tool_name"]), call.get("tool_input")
    if tool in EDITORS:
        return not (tool.endswith("editor") and isinstance(given, dict) and given.get("command") == "view")
    if isinstance(given, dict) and "*** Begin Patch" in str(given.get("command")):
        return True
    paths = options.get("--sinks", [])[-1:]
    if not os.path.isdir(options["--root"][0]) or (paths and not os.path.isfile(paths[0])):
        return True
    folder, below = os.path.realpath(options["--root"][0]), ""
    while "--sinks" not in options and folder != below:
        paths += filter(os.path.exists, (os.path.join(folder, name) for name in ("sinks.toml", "pyproject.toml")))
        folder, below = os.path.dirname(folder), folder
    for path in paths:
        with open(path, "rb") as file:
            text = file.read(MAX_BYTES).replace(b"\0", b"").decode("ascii", "replace")
        if path.endswith("pyproject.toml") and "guardcore" not in text:
            continue
        if tool in text or not tool.isascii() or "\\" in text:
            return True
        names = (name for part in text.split("include")[1:] for name in part.replace("'", '"').split('"'))
        for name in names:
            included = os.path.normpath(os.path.join(os.path.dirname(path), name))
            if "\ufffd" in name and "\n" not in name and "." in name and " " not in name:
                return True
            paths += [included] if included not in paths and os.path.isfile(included) else []
    return False


def _ask(call: dict[str, object], folder: str, options: dict[str, list[str]]) -> str:
    """Why the call is denied, or nothing."""
    import subprocess

    # The project's own files must not stand in for the guard's.
    home = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    path = [*sys.path[0 if sys.flags.safe_path else 1 :], home]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    child = subprocess.Popen([sys.executable, "-P", "-c", _CHILD, *path], **pipes)  # type: ignore[call-overload]
    _children.append(child.pid)
    answer, errors = child.communicate(json.dumps([call, folder, options]).encode())
    _children.clear()
    if child.returncode or not answer:
        last = errors.decode(errors="replace").strip().rpartition("\n")[2]
        return f"the guard failed with status {child.returncode}: {last[:500]}"
    return "" if answer == PASSES else str(answer.decode(errors="replace"))
