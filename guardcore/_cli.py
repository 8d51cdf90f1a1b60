"""The `guardcore` command. It imports nothing before it knows which one is meant: the hook has to catch everything."""

import sys
from collections.abc import Sequence


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words[:1] == ["hook"] and not {"-h", "--help"}.intersection(words):
        try:
            from ._hook import entry

            return entry.main(words[1:])
        except BaseException as error:
            print(f"guardcore: denied: the hook failed: {error!a}", file=sys.stderr)
            return 2
    from . import _commands

    return _commands.main(words)
