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


TAKING_TURNS = """
    import sys, threading, time
    import guardcore.taint.monitor.engine
    from guardcore._cli import main
    from guardcore.taint.monitor.survey import Survey

    at_work = set()

    def search(self, *arguments, survey=Survey._search):
        at_work.add(threading.get_ident())
        time.sleep(0.2)
        print("at work:", len(at_work), file=sys.stderr)
        survey(self, *arguments)
        at_work.discard(threading.get_ident())

    Survey._search = search
    sys.exit(main())
"""


def test_the_surveys_of_two_threads_take_turns(project, tmp_path):
    project.write(
        "main.py",
        """
        import threading, ops
        def work(h, together):
            together.wait()
            if h:
                print(work.__annotations__)
        h = {}["key"]  # crash
        together = threading.Barrier(2)
        workers = [threading.Thread(target=work, args=(h, together)) for _ in range(2)]
        for each in workers:
            each.start()
        for each in workers:
            each.join()
        """,
    )
    heal = tmp_path / "heal.py"
    heal.write_text("h = 0")
    done = project.python(
        project.write("watching.py", TAKING_TURNS), "run", "--heal", heal, "--mode", "traced", "main.py"
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("at work: 1") >= 2, done.stderr
    assert "at work: 2" not in done.stderr
