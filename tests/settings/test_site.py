import stat

import pytest

from federated.errors import InputError
from federated.settings.files import read_settings
from federated.settings.site import SiteSettings
from federated.settings.study import StudySettings
from federated.site.from_file import setup_from_settings
from federated.site.privacy.policy import Policy

DATA = '[data]\nsubjects = "t.csv"\nid = "id"\nkind = "features"\n'
CONSORTIUM = '[consortium]\nfolder = "c"\n'


def setup_from_file(path):
    return setup_from_settings(read_settings(path, SiteSettings))


def write(folder, text, name="s.toml"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def test_a_site_releases_nothing_unless_its_file_says_so(tmp_path):
    setup = setup_from_file(write(tmp_path, f"name = 3\n{DATA}"))
    assert (setup.name, setup.policy) == ("3", Policy(min_cohort=10))
    assert setup.folder == tmp_path / "3-state"
    assert setup_from_file(write(tmp_path, f"name = 3\n{DATA}[privacy]\nweights = true")).policy.weights


def test_the_secret_is_private_its_own_and_the_same_after_a_restart(tmp_path):
    north, south = (
        write(tmp_path, f'name = "{name}"\n{DATA}', f"{name}.toml") for name in ("north", "south")
    )
    assert setup_from_file(north).secret == setup_from_file(north).secret != setup_from_file(south).secret
    secret = tmp_path / "north-state/secret"
    assert stat.S_IMODE(secret.stat().st_mode) == 0o600
    secret.write_bytes(b"")
    with pytest.raises(InputError, match="secret is damaged"):
        setup_from_file(north)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'name = "../x"\n{DATA}', "cannot be a name"),
        (f'format = 2\nname = "x"\nnew = 1\n{DATA}', "newer release"),
        (f'name = "x"\n{DATA}weights = true', "Move it under [privacy]"),
        (f'name = "x"\n{DATA}[privacy]\nweights = "no"', "privacy.weights"),
        (f'name = "x"\n{DATA}[privacy]\nsimulated = true', "not a setting"),
        (f'name = "x"\n{DATA}[consortium]\ncoordinator = "https://a:1"', "not a host and a port"),
    ],
)
def test_a_faulty_site_file_is_explained(tmp_path, text, message):
    with pytest.raises(InputError) as caught:
        setup_from_file(write(tmp_path, text))
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "say where the subjects are"),
        (DATA + CONSORTIUM, "Keep only one"),
        (f"seed = 1\n{CONSORTIUM}", "seed is not the study's to set"),
        (f"{CONSORTIUM}[privacy]\nmin_count = 1", "min_count is not the study's to set"),
        (f"{CONSORTIUM}[privacy]\nmasked = false", "always masked"),
    ],
)
def test_a_study_cannot_speak_for_real_sites(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_settings(write(tmp_path, text), StudySettings)
