"""What is protected: the policy, its packs, and the files that declare them. Internal."""

if __name__ != "guardcore.sinks":
    raise ImportError("import this package as guardcore.sinks")
