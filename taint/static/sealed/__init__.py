"""A proof for a crash inside a package that can reach no sink, however its code runs."""
