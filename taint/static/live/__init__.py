"""Starting the static pass from a running process instead of from the start of the program."""
