"""The static pass: an abstract interpreter over the IR. `prove.py` is the way in."""
