"""A site's audit log, as `federated site audit` shows it."""

from collections.abc import Iterator

from federated.analyses import title_of
from federated.consortium.digests import spoken
from federated.mappings import collect
from federated.site.privacy.audit import Messages, Summary

_COLUMNS = "  {:<45}  {:<12}  {:>10}  {:>15}"


def audit_lines(summary: Summary) -> Iterator[str]:
    for study, rows in collect((row.study, row) for row in summary.rows).items():
        first, last = min(row.first for row in rows), max(row.last for row in rows)
        yield f"{_title(study)}, from {first:%Y-%m-%d %H:%M} to {last:%Y-%m-%d %H:%M} UTC"
        yield _COLUMNS.format("content", "sent as", "messages", "bytes")
        alike = collect(((title_of(row.request), row.sent), row) for row in rows)
        yield from (_line(*key, group) for key, group in alike.items())
        yield _line("total", "", rows)
    if summary.unreadable:
        yield f"Lines that cannot be read, as a crash may leave: {summary.unreadable:,}."


def _title(study: str) -> str:
    try:
        return f"Study {spoken(bytes.fromhex(study))}" if study else "Outside a consortium"
    except ValueError:
        return f"Study {study}"


def _line(content: str, sent: str, rows: list[Messages]) -> str:
    messages, size = sum(row.messages for row in rows), sum(row.bytes for row in rows)
    return _COLUMNS.format(content, sent, f"{messages:,}", f"{size:,}")
