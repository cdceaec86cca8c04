"""Each site as a Ray actor, on this machine or on the nodes of a cluster."""
