import numpy as np
import pytest

from federated.analyses.linear.kernels.differences import Differences
from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.analyses.linear.paper.site import AugmentedLattice
from federated.atlas import load_atlas
from federated.errors import InputError
from federated.simulation import lattice
from tests import reference


def test_the_paper_s_grid_has_the_authors_counts(shared):
    neighbourhood = Neighbourhood.from_centres(load_atlas(shared / "grid347" / "nodes.csv").centres)
    assert len(neighbourhood.links) == 860
    assert Differences(neighbourhood).count == 279_504
    assert len(neighbourhood.edge_ranks[0]) == 60_031
    box = AugmentedLattice(neighbourhood)
    assert sorted(box.shape) == [7, 7, 8, 8, 11, 11]
    assert len(box.kept) == 279_504


def links(centres):
    neighbourhood = Neighbourhood.from_centres(centres)
    adjacent = np.zeros((len(centres), len(centres)), dtype=bool)
    adjacent[tuple(np.argsort(neighbourhood.rank)[neighbourhood.links].T)] = True
    return adjacent | adjacent.T, neighbourhood.points is not None


@pytest.mark.parametrize("seed", range(5))
def test_a_lattice_with_holes_unequal_steps_and_rounded_centres(seed):
    rng = np.random.default_rng(seed)
    centres = rng.permutation(lattice(60))[:45]
    adjacent, on_lattice = links(np.round(centres * [1 / 3, 0.77, 1] + rng.normal(size=3), 2))
    assert on_lattice
    np.testing.assert_array_equal(adjacent, reference.one_step_apart(centres, 18))


@pytest.mark.parametrize("seed", range(5))
def test_other_atlases_use_the_gabriel_graph(seed):
    centres = np.random.default_rng(seed).uniform(-70, 70, (60, 3))
    adjacent, on_lattice = links(centres)
    assert not on_lattice
    np.testing.assert_array_equal(adjacent, reference.gabriel(centres))
    assert not links(np.rint(centres))[1]


def test_regions_with_the_same_centre_are_named():
    with pytest.raises(InputError, match="Regions 1 and 3"):
        Neighbourhood.from_centres([[0, 0, 1], [5, 2, 1], [0, 0, 1]])
