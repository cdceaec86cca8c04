import logging
from datetime import UTC, datetime, timedelta

from federated.cli.progress import show_progress


def test_a_log_gets_each_stage_and_each_tenth_of_a_long_one(capsys):
    with show_progress() as update:
        for stage, total in (("Reading", 3), ("Fitting", 1000)):
            for done in range(total + 1):
                update(stage, done, total)
    tenths = [f"  {done:,} of 1,000" for done in range(100, 1001, 100)]
    assert capsys.readouterr().err.splitlines() == ["Reading", "Fitting", *tenths]


def test_a_terminal_gets_one_bar_for_the_stage_in_hand(monkeypatch, capsys):
    for name, value in (("FORCE_COLOR", "1"), ("TTY_COMPATIBLE", "1"), ("TERM", "xterm")):
        monkeypatch.setenv(name, value)
    with show_progress() as update:
        for step in (("Reading", 0, 1), ("Reading", 1, 1), ("Fitting", 0, 9), ("Fitting", 4, 9)):
            update(*step)
    last = capsys.readouterr().err.rpartition("Fitting")[2]
    assert "4/9" in last and "Reading" not in last


def test_a_consortiums_log_has_the_time_and_its_zone_on_every_line(capsys):
    with show_progress(as_log=True) as update:
        update("Reading", 0, 1)
        logging.getLogger("federated").info("Site 'north' has joined.")
    times, texts = zip(*(line.split(" ", 1) for line in capsys.readouterr().err.splitlines()), strict=True)
    assert texts == ("Reading", "Site 'north' has joined.", "Finished.")
    assert all(
        abs(datetime.fromisoformat(time) - datetime.now(UTC)) < timedelta(minutes=10) for time in times
    )
