import pytest

from federated import InputError
from federated.settings.files import read_settings
from federated.settings.study import StudySettings


@pytest.fixture
def study(tmp_path):
    def read(text=""):
        (tmp_path / "study.toml").write_text(f'[consortium]\nfolder = "keys"\n{text}')
        return read_settings(tmp_path / "study.toml", StudySettings)

    return read


def test_models_are_chosen_by_coupling_penalty_or_name(study):
    assert len(study().compared()) == 14 and study("[compare]").compared() == study().compared()
    chosen = study('[compare]\nmodels = ["GP ", "graphnet", "shared", "pooled-graphnet"]')
    graphnets = [f"{coupling}-graphnet" for coupling in ("pooled", "separate", "multitask")]
    assert chosen.compared() == [*graphnets, "shared-elastic_net", "gp"]
    assert chosen.compared(["shared-fused_lasso"]) == ["shared-fused_lasso"]
    assert study('[model]\ncoupling = "shared"\npenalty = "graphnet"').compared(["shared"]) == [
        "shared-graphnet"
    ]


@pytest.mark.parametrize(
    ("models", "message"), [('"graphnets"', "Did you mean 'graphnet'"), ("[]", "at least 1"), ("3", "string")]
)
def test_a_wrong_choice_is_explained(study, models, message):
    with pytest.raises(InputError, match=f"compare.models: .*{message}"):
        study(f"[compare]\nmodels = {models}")


def test_strengths_go_only_to_models_of_their_scale(study):
    def strengths(settings, name):
        model = settings.for_model(name).model
        return model.lam, model.gamma, model.mu

    paper, shared = (
        study("[model]\nlam = 1\ngamma = 2"),
        study('[model]\ncoupling = "shared"\nlam = 1\nmu = 3'),
    )
    assert strengths(paper, "pooled-graphnet") == ((1,), (2,), None)
    assert strengths(shared, "shared-graphnet") == ((1,), None, (3,))
    assert strengths(paper, "shared-graphnet") == strengths(shared, "pooled-graphnet") == (None, None, None)


def test_the_papers_models_keep_its_loss_and_shared_has_the_files_or_the_recommended_one(study):
    def losses(coupling):
        settings = study(f'[model]\ncoupling = "{coupling}"\nloss = "logistic"')
        models = (settings.for_model(name).model for name in ("pooled-graphnet", "shared-graphnet"))
        return [(model.loss, model.class_weight) for model in models]

    assert losses("pooled") == [("hinge", None), ("squared_hinge", "balanced")]
    assert losses("shared") == [("hinge", None), ("logistic", None)]


def test_other_settings_go_to_every_model_that_can_use_them(study):
    text = '[model]\ncoupling = "pooled"\ntol = 0.01\n[validation]\nfolds = 4\nleave_site_out = true\n'
    settings = study(f"{text}[gp]\nmatern = 0\n[compare]")
    shared, separate, gp = map(settings.for_model, ("shared-graphnet", "separate-graphnet", "gp"))
    assert shared.model.tol == separate.model.tol == 0.01 and gp.gp.matern == 0
    assert [each.validation.leave_site_out for each in (shared, separate, gp)] == [True, False, False]
    assert {each.validation.folds for each in (shared, separate, gp)} == {4}


def test_the_terms_name_the_compared_models_only_when_there_is_a_comparison(study):
    assert "compare" not in study().terms()
    by_penalty = study('[compare]\nmodels = "graphnet"')
    assert by_penalty.terms() == study(f"[compare]\nmodels = {by_penalty.compared()[::-1]}").terms()
    assert by_penalty.terms() != study("[compare]").terms()
