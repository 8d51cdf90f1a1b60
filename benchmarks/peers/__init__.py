"""Other taint tools, put to the heal cases. docs/scorecard.md has the method."""
