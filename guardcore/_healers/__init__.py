"""The healers that come with the guard. All work through `Crash`."""
