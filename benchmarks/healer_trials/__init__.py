"""The parts of `healer_scorecard.py`. `docs/healer-scorecard.md` has the method and the formats."""


class BadInput(Exception):
    """Its message is all that the user needs."""
