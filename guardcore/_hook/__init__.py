"""`guardcore hook`: stands before the tool calls of Claude Code, Codex and OpenHands."""
