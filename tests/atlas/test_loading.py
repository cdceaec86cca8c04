import subprocess
import sys

import numpy as np
import pytest
from nibabel.affines import from_matvec
from nilearn.plotting import find_parcellation_cut_coords

from federated.analyses.linear.objective.neighbours import Neighbourhood
from federated.atlas import load_atlas
from federated.errors import InputError
from tests.site_files import save_image

AFFINE = from_matvec(np.diag([-2.0, 2, 2]), [40, -20, -20])


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.csv", "x,y,z\n1.5,2,3\n-4,5,6\n", None),
        ("a.txt", "1.5 2 3\n-4 5 6\n", None),
        ("a.csv", "My atlas\nZ;Name;Y;X\n3;one;2;1,5\n\n6;two;5;-4\n", ("one", "two")),
        ("a.csv", "ROI Label,ROI Name,R,A,S\n1,one,1.5,2,3\n2,two,-4,5,6\n", ("one", "two")),
        ("a.tsv", "index\tlabel\tMNI_x\tMNI_y\tMNI_z\n1\tone\t1.5\t2\t3\n2\ttwo\t-4\t5\t6\n", ("one", "two")),
        ("a.node", "# BrainNet\n1.5 2 3 1 1 one\n-4 5 6 1 1 two\n", ("one", "two")),
    ],
)
def test_a_table_of_centres(tmp_path, name, text, names):
    (tmp_path / name).write_text(text)
    atlas = load_atlas(name, tmp_path)
    assert (atlas.centres.tolist(), atlas.names) == ([[1.5, 2, 3], [-4, 5, 6]], names)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no columns x, y and z"),
        ("x,y,z\n1,2,3\n4,,6\n", "Line 3 .* its y"),
        ("x,y,z\n", "0 regions"),
    ],
)
def test_a_bad_table(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        load_atlas(tmp_path / "a.csv")


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("powr", "Did you mean 'power'"),
        (np.ones((3, 5)), r"shape \(3, 5\)"),
        ([["a"]], "numbers"),
        ("~no-such-user/nodes.csv", "does not exist"),
    ],
)
def test_neither_a_name_nor_centres(spec, message):
    with pytest.raises(InputError, match=message):
        load_atlas(spec)


@pytest.fixture
def image(tmp_path):
    labels = np.zeros((20, 20, 20), np.int16)
    labels[1:4, 2:6, 3:8], labels[10:18, 10:13, 12:19], labels[2:5, 15:19, 1:3] = 7, 2, 30
    (tmp_path / "a.tsv").write_text("index\tname\n30\tthirty\n2\ttwo\n7\tseven\n")
    return save_image(tmp_path / "a.nii.gz", labels, AFFINE)


def test_a_label_image_has_nilearns_centres_and_its_tables_names(image):
    atlas = load_atlas(image)
    np.testing.assert_allclose(atlas.centres, find_parcellation_cut_coords(image))
    assert (atlas.labels, atlas.names) == ((2, 7, 30), ("two", "seven", "thirty"))


def test_networks_from_an_image(image, tmp_path):
    networks = np.zeros((20, 20, 20, 1), np.int16)
    networks[:, :7], networks[9:, 9:14] = 1, 5
    path = save_image(tmp_path / "networks.nii", networks, AFFINE)
    parcels = load_atlas(image, networks=path)
    assert parcels.networks == load_atlas(parcels.centres, networks=path).networks == ("5", "1", "none")


@pytest.mark.parametrize("values", [np.full((4, 4, 4), 0.5), np.ones((4, 4, 4, 3))])
def test_an_image_that_holds_no_labels(tmp_path, values):
    with pytest.raises(InputError, match="label image"):
        load_atlas(save_image(tmp_path / "a.nii", values, AFFINE))


@pytest.mark.parametrize(("name", "regions"), [("power", 264), ("dosenbach", 160), ("Seitzman", 300)])
def test_nilearns_coordinate_atlases(name, regions):
    assert Neighbourhood.from_centres(load_atlas(name).centres).n_regions == regions


def test_the_grid_is_a_lattice_in_rank_order():
    neighbourhood = Neighbourhood.from_centres(load_atlas("grid").centres)
    assert neighbourhood.points is not None
    assert neighbourhood.rank.tolist() == list(range(332))


def test_importing_atlases_is_light():
    heavy = "{'nilearn', 'nibabel', 'pandas', 'scipy', 'federated.site'}"
    code = f"import sys, federated.atlas; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
