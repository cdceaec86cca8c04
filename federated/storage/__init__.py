"""Writing files that outlive a crash."""

from federated.storage.atomic import atomic_write

__all__ = ["atomic_write"]
