"""A survey keeps to the program's objects. One that finds its way into the monitor's takes minutes."""

WATCHING = """
    import sys
    import guardcore.taint.monitor.engine
    from guardcore._cli import main
    from guardcore.taint.monitor.ghost_heap import TooMuch
    from guardcore.taint.monitor.survey import Survey

    def run(self, *arguments, survey=Survey.run):
        survey(self, *arguments)
        reached = {type(each) for each in self._seen.values()}
        if "generator" in {each.__name__ for each in reached}:
            print("error reached:", TooMuch in reached, file=sys.stderr)

    Survey.run = run
    sys.exit(main())
"""


def test_a_running_generator_does_not_lead_to_the_error_that_ended_the_walk(project, tmp_path):
    project.write(
        "main.py",
        """
        import ops
        def boxed(item):
            class Box:
                held = [item]
        def rows():
            h = {}["key"]  # crash
            (boxed if h else id)(running)
            yield 1
        running = rows()
        print(list(running))
        ops.delete("lock")
        """,
    )
    heal = tmp_path / "heal.py"
    heal.write_text("h = 0")
    watching = project.write("watching.py", WATCHING)
    done = project.python(watching, "run", "--heal", heal, "--mode", "traced", "main.py")
    assert "error reached: False" in done.stderr, done.stderr
    assert "error reached: True" not in done.stderr
