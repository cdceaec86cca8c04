import re

from federated.cli import progress


def test_a_log_gets_the_time_left_at_each_stage_and_once_a_minute(monkeypatch, capsys):
    """Starting takes ten minutes, and then each of 1,000 steps takes three seconds."""
    clock = [0.0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    with progress.show_time_left() as update:
        update("Reading", 0, 1)
        update("Reading", 1, 1)
        for done in range(1001):
            update("First" if done < 410 else "Second", done, 1000)
            clock[0] += 3 if done else 600
    lines = capsys.readouterr().err.splitlines()
    assert lines[:2] == ["Reading", "First"] and "Second: 41%, about 30 min left" in lines
    told = [re.search(r"(\d+)%, about (\d+) min", line) for line in lines[4:]]
    assert 47 <= len(told) <= 52 and all(abs(int(t[2]) - (100 - int(t[1])) / 2) <= 1 for t in told[:-1])
