"""Simulated studies, as arrays or as files."""

from federated.simulation.connectomes import SimulatedStudy, lattice, simulate

__all__ = ["SimulatedStudy", "lattice", "simulate"]
