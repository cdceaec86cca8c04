"""What a sampler's chains say about their own reliability."""

import numpy as np

from federated.analyses.gp.inference.chains import Chains
from federated.analyses.gp.inference.prior import Prior

MOST_R_HAT = 1.05
SITTING = 0.25  # of one chain's draws on a bound; a posterior that is flat between the bounds has 0.05

Diagnostics = dict[str, dict[str, float]]


def summarise(chains: Chains, prior: Prior, names: list[str]) -> tuple[Diagnostics, dict[str, str]]:
    """Figures for each sampled hyperparameter and for the worst latent value; and the bounds sat on."""
    sampled = np.array(names)[prior.free].tolist()
    shares = {side: on.mean(axis=1).max(axis=0) for side, on in prior.on_bounds(chains.logs).items()}
    low, median, high = np.exp(np.quantile(np.concatenate(chains.logs), [0.05, 0.5, 0.95], axis=0))
    r_hats, sizes = chains.diagnose(chains.logs)
    columns = {
        "low": low,
        "median": median,
        "high": high,
        "r_hat": r_hats,
        "effective_size": sizes,
        "on_bound": np.maximum(*shares.values()),
    }
    figures = {name: {key: float(row[i]) for key, row in columns.items()} for i, name in enumerate(sampled)}
    r_hats, sizes = chains.diagnose(chains.latent)
    figures["latent"] = {"r_hat": float(r_hats.max()), "effective_size": float(sizes.min())}
    return figures, {sampled[i]: side for side, row in shares.items() for i in np.flatnonzero(row > SITTING)}


def chain_problems(diagnostics: Diagnostics, on_bounds: dict[str, str]) -> list[str]:
    found = [
        f"A chain sits on the {side} bound of {name}, for {diagnostics[name]['on_bound']:.0%} of its draws. "
        "The bound, not the data, sets that value, so do not interpret it."
        for name, side in on_bounds.items()
    ]
    worst = max(diagnostics, key=lambda name: diagnostics[name]["r_hat"])
    if (r_hat := diagnostics[worst]["r_hat"]) > MOST_R_HAT:
        found.append(
            f"The chains have not mixed: R-hat is {r_hat:.2f} for {worst}, over {MOST_R_HAT}. Raise draws."
        )
    return found
