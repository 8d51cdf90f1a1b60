"""The intermediate representation, and the one place that knows Python syntax."""
