"""How influence travels: reading source, the IR, library models and the static pass. Internal."""

if __name__ != "guardcore.taint":
    raise ImportError("import this package as guardcore.taint")
