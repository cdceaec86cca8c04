import json
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from federated.errors import InputError, SiteError
from federated.protocol.envelope_pb2 import Request
from federated.site.privacy.audit import summarise
from tests.masking import STUDY, Adders

ARRAYS = [[np.ones(2), np.ones(600)]] * 3


def audited(path, **options):
    return Adders(change=lambda sites: [replace(sites[0], audit=path), *sites[1:]], **options)


def test_every_message_is_on_record_with_its_size(tmp_path):
    path, started = tmp_path / "new" / "audit.jsonl", datetime.now(UTC).replace(microsecond=0)
    sites = audited(path, identities=True)
    sites.total(ARRAYS)
    sites.federation.releases(Request(schema={}))
    sites.federation.releases(Request(weights={}))
    with pytest.raises(SiteError):
        sites.total([[np.array([np.nan])]] * 3)
    rows, unreadable = summarise(path)
    assert [(row.request, row.sent, row.messages) for row in rows] == [
        ("masking", "keys", 3),
        ("search", "masked sum", 2),
        ("schema", "release", 1),
        ("weights", "withheld", 1),
        ("search", "failure", 1),
    ]
    sizes = [len(replies[0]) for _, replies in sites.traffic]
    assert [json.loads(line)["bytes"] for line in path.read_text().splitlines()] == sizes
    assert (sum(row.bytes for row in rows), unreadable) == (sum(sizes), 0)
    assert all(row.study == STUDY.hex() and started <= row.first <= row.last for row in rows)


def test_a_line_torn_anywhere_costs_only_that_line(tmp_path):
    path = tmp_path / "audit.jsonl"
    sites = audited(path, masked=False)
    sites.total(ARRAYS)
    line = path.read_bytes()
    assert json.loads(line)["sent"] == "plain sum"  # as every release has stored it
    for cut in range(1, len(line) - 1):
        path.write_bytes(line + line[:cut])
        sites.total(ARRAYS)
        (row,), unreadable = summarise(path)
        assert (row.sent, row.messages, unreadable) == ("unmasked sum", 2, 1)
        assert path.read_bytes().startswith(line + line[:cut])


def test_lines_that_are_not_entries_are_counted(tmp_path):
    path = tmp_path / "audit.jsonl"
    lines = [b"\0" * 10**6, b"[" * 4000, b"[]", b"7", b"\xff\xfe", b'{"format": 1}', b'{"format": "x"}']
    path.write_bytes(b"\n".join(lines))
    audited(path, masked=False).total(ARRAYS)
    rows, unreadable = summarise(path)
    assert (Counter(row.sent for row in rows), unreadable) == ({"unmasked sum": 1}, len(lines))


def test_a_missing_or_newer_log_is_explained(tmp_path):
    path = tmp_path / "audit.jsonl"
    with pytest.raises(InputError, match="cannot be read"):
        summarise(path)
    path.write_text('{"format": 2}\n')
    with pytest.raises(InputError, match="newer release"):
        summarise(path)


def test_what_cannot_be_recorded_is_not_sent(tmp_path):
    sites = audited(tmp_path, masked=False)  # a folder
    with pytest.raises(SiteError, match="cannot write its audit log") as caught:
        sites.total(ARRAYS)
    assert len(sites.traffic[-1][1][0]) < 200
    assert str(tmp_path) not in str(caught.value)
