"""Each site as a Ray actor, on this machine or on the nodes of a cluster."""

from federated.engines.ray.engine import RayEngine

__all__ = ["RayEngine"]
