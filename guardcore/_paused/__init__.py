"""What a healer may see of a paused crash, and try on it."""
