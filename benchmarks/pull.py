"""What the shared coupling's pull towards the sites' mean costs."""

from functools import partial

from benchmarks.setting import REAL, Data, Setting, header, row, timed
from federated.analyses.linear.objective.penalties import PENALTIES

PULLS = (1, 32, 1024)  # μ over γ


def shared_fits(setting: Setting) -> None:
    """One shared fit against one multitask fit"""
    Data.simulated(regions=20, sites=2, subjects=40).fit(coupling="shared")  # loads its kernels
    columns = ("data", "penalty", "λ, γ", "multitask", *(f"shared, μ = {pull}γ" for pull in PULLS))
    header("One fit to 1e-3", *columns)
    for penalty in PENALTIES:
        _compare("simulated", setting.data, penalty, 2**-7, 2**-10)
    if setting.full and REAL.exists():
        name, many_sites = "ABIDE", Data.real("abide")
    else:
        size = {"regions": 200, "subjects": 850} if setting.full else {"regions": 60, "subjects": 240}
        name, many_sites = "simulated, 16 sites", Data.simulated(sites=16, **size)
    for lam, gamma in ((2**-7, 2**-10), (2**-10, 2**-3), (0, 2**-2), (0, 4)):
        _compare(name, many_sites, "elastic_net", lam, gamma)


def _compare(name: str, data: Data, penalty: str, lam: float, gamma: float) -> None:
    fit = partial(data.fit, penalty=penalty, lam=lam, gamma=gamma)
    repeats = 3 if PENALTIES[penalty].smooth else 1
    base, multitask = timed(partial(fit, coupling="multitask"), repeats)
    runs = [timed(partial(fit, coupling="shared", mu=pull * gamma), repeats) for pull in PULLS]
    assert all(model.gap_ <= model.tol for model in (multitask, *(model for _, model in runs)))
    ratios = (f"{seconds / base:.2f}×, {model.n_iter_} rounds" for seconds, model in runs)
    row(name, penalty, f"{lam:.3g}, {gamma:.3g}", f"{base:.2f} s, {multitask.n_iter_} rounds", *ratios)
