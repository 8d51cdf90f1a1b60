"""The commit that a folder has checked out."""

import os
import re
from pathlib import Path

_COMMIT = re.compile(r"[0-9a-f]{40}(?:[0-9a-f]{24})?")


def commit_at(folder: str) -> str | None:
    """Read from git's files: the program would see a child process."""
    git = next((each / ".git" for each in (Path(folder), *Path(folder).parents) if os.path.exists(each / ".git")), None)
    try:
        if git and git.is_file():  # a linked worktree, or a submodule
            git = git.parent / git.read_text("utf-8").removeprefix("gitdir:").strip()
        head = (git / "HEAD").read_text("utf-8").strip() if git else ""
        if git and head.startswith("ref: "):
            name = head.removeprefix("ref: ")
            git = git / (git / "commondir").read_text("utf-8").strip() if (git / "commondir").exists() else git
            if (git / name).is_file():
                head = (git / name).read_text("utf-8").strip()
            else:
                packed = (line.split() for line in (git / "packed-refs").read_text("utf-8").splitlines())
                head = next((line[0] for line in packed if line[1:] == [name]), "")
    except (OSError, ValueError):
        return None
    return head if _COMMIT.fullmatch(head) else None
