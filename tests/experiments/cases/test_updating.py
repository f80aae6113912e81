def test_updating_a_redacted_case_warns_that_the_new_part_is_not(world):
    world.record('from kit import ask\nask("First")')
    assert world.unspool("promote", "first", "--redact").returncode == 0
    world.edit("First", "Second")
    updated = world.unspool("test", "--update")
    assert "what was recorded anew is not" in updated.stdout + updated.stderr
