"""Models of the builtins and of the helpers that stand-ins use, which need the heap itself."""
