def test_a_redacted_case_is_not_recorded_anew(world):
    world.record('from kit import ask\nask("First")')
    assert world.unspool("promote", "first", "--redact").returncode == 0
    world.edit("First", "Second")
    updated = world.unspool("test", "--update")
    assert "not updated: the case is redacted" in updated.stdout + updated.stderr
    assert (updated.returncode, len(world.provider.requests)) == (1, 1)
