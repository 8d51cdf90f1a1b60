"""Pausing a program at a crash, running a heal there, and going on."""
