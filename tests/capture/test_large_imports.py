import pytest

LIBRARY = "import gc\nWAS_COLLECTING = gc.isenabled()\n"


@pytest.mark.parametrize("before", ["", "gc.disable()", "gc.freeze()"])
def test_the_collector_is_paused_for_the_import_and_left_as_it_was(world, before):
    world.write(LIBRARY, "smolagents.py")
    recorded = world.record(f"""
        import gc
        {before}
        state = lambda: (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count() > 1000)
        first = state()
        import smolagents
        print(smolagents.WAS_COLLECTING, first == state(), first)
    """)
    assert recorded.stdout == world.run("python", "agent.py").stdout.replace("True", "False", before != "gc.disable()")


def test_it_collects_again_after_an_import_that_fails(world):
    world.write("raise ImportError", "smolagents.py")
    program = "import gc\ntry:\n    import smolagents\nexcept ImportError:\n    print(gc.isenabled())"
    assert world.record(program).stdout == "True\n"
