"""What library code does, for the code that the static pass does not read."""
