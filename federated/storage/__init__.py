"""Writing files that outlive a crash, and that only their owner can read."""

from federated.storage.atomic import atomic_write, write_file
from federated.storage.private import make_folder, private_folder

__all__ = ["atomic_write", "make_folder", "private_folder", "write_file"]
