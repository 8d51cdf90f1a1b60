"""Finding and reading the source of a program without importing it."""
