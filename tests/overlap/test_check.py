"""Real sites find the scans that they share, and nobody else learns of them."""

import csv
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from federated.analyses.linear.analysis import Linear
from federated.analyses.linear.coordinator.training import train
from federated.analyses.linear.objective.model import Model
from federated.analyses.private.analysis import Private
from federated.coordinator.cohorts import open_cohorts
from federated.coordinator.federation import Federation
from federated.data.cohort import Cohort
from federated.engines.local import LocalEngine
from federated.errors import InputError, SiteError
from federated.overlap import coordinator
from federated.overlap.coordinator import check_overlap
from federated.progress import no_progress
from federated.protocol.engine import for_each
from federated.protocol.envelope_pb2 import Reply, Request
from federated.site.privacy.intersection import Intersection, padded_points
from federated.site.privacy.policy import Policy
from federated.site.setup import Files, SiteSetup
from federated.study.deployment import Deployment
from federated.validation.plan import Plan
from tests.masking import ask, with_identities
from tests.site_files import Folder

FEATURES = 600
NOISE = np.random.default_rng(0).normal(size=(400, FEATURES))
LABELS = np.resize(np.int8([1, -1]), len(NOISE))
MODEL, PLAN = Model(FEATURES, "elastic_net", "pooled"), Plan(lam=(0.0,), gamma=(1.0,), folds=5)
POLICY = Policy(plain_sums=True, approved=Linear(MODEL, PLAN))


def cohort(rows, **others):
    return Cohort(tuple(f"patient-{row}" for row in rows), NOISE[list(rows)], LABELS[list(rows)], **others)


def sites(root, *sources, policies=()):
    sources = (cohort(each) if isinstance(each, range | list) else each for each in sources)
    policies = [*policies, *[POLICY] * 9]
    return with_identities(
        [
            SiteSetup(f"site{k}", each, folder=root / f"site{k}", policy=policies[k], secret=bytes([k]))
            for k, each in enumerate(sources)
        ]
    )


class Relay(LocalEngine):
    """`seen` is all that the coordinator sends and gets. `tamper(request)` may change what a site gets."""

    def __init__(self, setups, tamper=lambda request: None):
        super().__init__(setups)
        for setup in setups:
            setup.folder.mkdir(exist_ok=True)
        self.seen, self.tamper = [], tamper

    def exchange(self, request):
        requests = [Request.FromString(each) for each in for_each(request, len(self.names))]
        self.tamper(requests[0])
        replies = super().exchange([each.SerializeToString() for each in requests])
        self.seen.append((requests[0], [*map(Reply.FromString, replies)]))
        return replies

    def stops(self, masked=True):
        with self:
            federation = Federation(self, masked)
            federation.begin()
            try:
                check_overlap(federation)
            except InputError as error:
                return str(error)
        return ""

    def has_compared(self):
        return any(request.overlap.HasField("offer") for request, _ in self.seen)


def told(root):
    """The first lines of each site's notice."""
    return {
        path.parent.name: [line for line in path.read_text().splitlines() if line.startswith("Site")]
        for path in root.glob("*/overlap.txt")
    }


def auc(setups, is_checked=True):
    with Relay(setups) as engine:
        federation = Federation(engine, masked=True)
        federation.begin()
        opened = Deployment(federation, None, {"seed": None}).open if is_checked else None
        cohorts = opened(no_progress) if opened else open_cohorts(federation)
        return train(federation, cohorts, MODEL, PLAN)["estimate"]["within_site_auc"]["value"]


def test_45_shared_scans_flatter_noise_so_the_study_stops_until_they_are_named_and_left_out(tmp_path):
    first, second, third = range(50), range(5, 55), range(100, 120)
    assert auc(sites(tmp_path, first, second, third), is_checked=False) > 0.75
    with pytest.raises(InputError, match="more than one site"):
        auc(sites(tmp_path, first, second, third))
    assert told(tmp_path) == {
        "site0": ["Site 'site1' also has 45 of this site's 50 scans."],
        "site1": ["Site 'site0' also has 45 of this site's 50 scans."],
    }
    assert not list(tmp_path.glob("*/shared-scans.csv"))

    trusting = replace(POLICY, name_shared_scans=("site1",))
    assert Relay(sites(tmp_path, first, second, third, policies=[trusting])).stops()
    (listing,) = tmp_path.glob("*/shared-scans.csv")
    named = list(csv.reader(listing.read_text("utf-8-sig").splitlines()))[1:]
    assert (listing.parent.name, named) == ("site1", [[f"patient-{row}", "site0"] for row in range(5, 50)])

    assert abs(auc(sites(tmp_path, first, range(50, 100), third)) - 0.5) < 0.12
    assert not told(tmp_path) and not listing.exists()


def test_the_coordinator_sees_the_same_whoever_shares_however_many(tmp_path):
    def view(*rows):
        engine = Relay(sites(tmp_path, *rows))
        error = engine.stops()
        kinds = {request.WhichOneof("kind") for request, _ in engine.seen}
        assert error and kinds == {"masking", "overlap", "overlap_test"}  # and so no count
        replies = [replies for request, replies in engine.seen if not request.HasField("masking")]
        assert not any(reply.HasField("summands") for each in replies for reply in each)
        return error, [[reply.ByteSize() for reply in each] for each in replies]

    assert view(range(60), range(59, 70), range(100, 130)) == view(range(12), range(20, 50), range(20, 60))


@pytest.mark.parametrize("count", [2, 5])
def test_every_pair_is_counted_in_batches_and_without_masks(tmp_path, monkeypatch, count):
    monkeypatch.setattr(coordinator, "_TOKENS_AT_ONCE", 1)
    rng = np.random.default_rng(count)
    rows = [rng.choice(60, 20, replace=False).tolist() for _ in range(count)]
    setups = [replace(each, identity=None, policy=Policy()) for each in sites(tmp_path, *rows)]
    assert Relay(setups).stops(masked=False)
    assert told(tmp_path) == {
        f"site{k}": [
            f"Site 'site{j}' also has {len({*own} & {*other})} of this site's 20 scans."
            for j, other in enumerate(rows)
            if j != k
        ]
        for k, own in enumerate(rows)
    }


@pytest.mark.parametrize("count", [2, 3, 20, 249, 250])
def test_the_batches_hold_each_pair_once(count):
    batches = list(coordinator._partners([f"{k:03}" for k in range(count)], 7))
    pairs = Counter((name, other) for batch in batches for name, own in batch.items() for other in own)
    assert len(pairs) == pairs.total() == count * (count - 1)
    assert all(name in batch[other] for batch in batches for name, own in batch.items() for other in own)


def test_one_scan_in_a_hundred_is_told_and_stops_only_a_small_test_set(tmp_path):
    rest = range(99, 210), range(300, 320)
    assert not Relay(sites(tmp_path, range(100), *rest)).stops()
    assert set(told(tmp_path)) == {"site0", "site1"}
    again = Relay(sites(tmp_path, cohort(range(100), held_out=np.arange(100) >= 90), *rest))
    assert again.stops()


def test_a_check_serves_until_some_site_has_changed_or_missed_it(tmp_path):
    def compares(*rows):
        engine = Relay(sites(tmp_path, range(20), range(20, 40), *rows))
        return bool(engine.stops()), engine.has_compared()

    assert compares(range(40, 60)) == (False, True)
    earlier = (record := tmp_path / "site2" / "overlap.json").read_bytes()
    assert compares(range(40, 60)) == (False, False)
    assert compares(range(39, 60)) == (True, True)
    assert compares(range(39, 60)) == (True, False)
    record.write_bytes(earlier)
    assert compares(range(40, 60)) == (False, True)
    record.write_text("{")
    assert compares(range(40, 60)) == (False, True)


def test_one_block_in_common_is_enough(tmp_path):
    def blocks(first, second):
        return cohort(first, blocks={"rest": cohort(first), "anatomy": cohort(second)})

    rows = (range(20), range(100, 120)), (range(20, 40), range(117, 137)), (range(40, 60), range(140, 160))
    assert Relay(sites(tmp_path, *(blocks(*each) for each in rows))).stops()
    assert told(tmp_path)["site0"] == ["Site 'site1' also has 3 of this site's 20 scans."]


def test_time_series_match_rounded_matrices_under_other_ids_before_any_screening(tmp_path):
    series = np.random.default_rng(0).normal(size=(60, 80, 12))

    def files(name, rows, kind):
        folder = Folder(tmp_path / name)
        folder.table([f"{name}{row}" for row in rows], motion=[row % 7 for row in rows])
        for row in rows:
            z = np.arctanh(np.corrcoef(series[row].T) - np.eye(12)).round(4)
            folder.write(f"scans/{name}{row}.txt", z if kind == "fisher_z" else series[row])
        return Files(folder.settings(kind=kind, within_sd={"motion": 1}), None)

    sources = files("a", range(20), "timeseries"), files("b", range(8, 30), "fisher_z"), cohort(range(20))
    assert Relay(sites(tmp_path, *sources)).stops()
    assert told(tmp_path)["site1"] == ["Site 'site0' also has 12 of this site's 22 scans."]


@pytest.mark.parametrize("step", ["offers", "answers"])
def test_a_letter_that_was_swapped_is_refused(tmp_path, step):
    def swap(request):
        if letters := getattr(request.overlap, step).sites:
            letters["site1"], letters["site2"] = letters["site2"], letters["site1"]

    with pytest.raises(SiteError, match="changed on the way"):
        Relay(sites(tmp_path, range(20), range(20, 40), range(40, 60)), swap).stops()


def test_a_member_writes_no_letter_and_gives_no_verdict_in_the_open(tmp_path):
    site = Relay(sites(tmp_path, range(20), range(20, 40), range(40, 60))).sites[0]
    assert "the sites" in ask(site, overlap={"begin": {"sites": ["site0"]}}).failure.cause
    ask(site, overlap={"begin": {"sites": ["site0", "site1", "site2"]}})
    offer = {"partners": ["site1"], "size": 64, "fineness": [20]}
    assert "before keys" in ask(site, overlap={"offer": offer}).failure.cause
    assert "scans; it takes" in ask(site, overlap={"offer": offer | {"size": 2**31}}).failure.cause
    assert "before masks" in ask(site, overlap_test={"needs": {}}).failure.cause
    assert "out of order" in ask(site, overlap_test={"verdict": 1}).failure.cause


def test_an_answer_does_not_show_which_scan_is_shared():
    def place():
        ours, theirs = (Intersection(padded_points(each, 8, 1)) for each in ([[b"a"], [b"b"]], [[b"b"]]))
        answer = theirs.answer(ours.offer(), names_scans=False)
        ours.answer(theirs.offer(), names_scans=False)
        assert ours.count(answer) == (1, [])
        return ours.count(b"\1" + answer[1:])[1][0]  # as if it were in order

    assert len({place() for _ in range(40)}) > 3


def test_an_earlier_approval_sends_no_token_and_a_private_study_none_at_all(tmp_path, caplog):
    earlier = replace(POLICY, approval_format=2)
    earlier.check_study(3)
    engine = Relay(sites(tmp_path, range(20), range(20), range(40, 60), policies=[earlier]))
    assert not engine.stops() and not engine.has_compared()
    assert "not compared, since site0" in caplog.text.replace("'", "")
    assert Private.operation("overlap") is Private.operation("overlap_test") is None
