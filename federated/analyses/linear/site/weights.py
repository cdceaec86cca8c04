"""A site's saved linear model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

from federated.analyses.linear.adaptation import adapt
from federated.analyses.linear.objective.couplings import COUPLINGS, WITH_A_MEAN
from federated.analyses.linear.objective.losses import LOSSES, against_rest
from federated.analyses.saved import Arrays, SavedModel
from federated.features.blocks import stored_transform
from federated.features.transform import Rows, Transform
from federated.outcomes import outcome_of
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release
from federated.validation.calibration import Link, class_probabilities

_LINKS = ("link", "mean_link")
NO_MEAN_MODEL = f"For a site that did not train, train a linear model with coupling = {WITH_A_MEAN}."


def released_transform(release: Release, width: int) -> Transform:
    """What a site gave with its weights."""
    arrays = {name: unpack(array) for name, array in release.transform.items()}
    return stored_transform(arrays, width, json.loads(release.names))


@dataclass(frozen=True)
class SiteModel(SavedModel):
    """A subject's decision is `features @ weights + intercept`, after `transform`.

    Of several classes, the weights and `mean` have a row for each, and the intercept and links a list.
    """

    model_id: str
    weights: NDArray[np.float64]
    intercept: Any
    mean: NDArray[np.float64] | None = None  # the sites' mean weights, and then their mean intercept
    link: Link = field(default_factory=Link)  # gives the probabilities of a logistic model
    mean_link: Link = field(default_factory=Link)

    prefix, format = "weights", 4
    max_bytes = 1 << 30  # 1,000 regions need 4 MB

    @property
    def n_features(self) -> int:
        return self.weights.shape[-1]

    @classmethod
    def joined(cls, each: Sequence[Self]) -> Self:
        """From the models of each class against the rest, if there are several."""
        if len(each) == 1:
            return each[0]
        links: Any = {
            name: Link(*np.transpose([getattr(own, name) for own in each]).tolist()) for name in _LINKS
        }
        return replace(
            each[0],
            weights=np.array([own.weights for own in each]),
            intercept=[own.intercept for own in each],
            mean=None if each[0].mean is None else np.array([own.mean for own in each]),
            **links,
        )

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        # Not a kernel, since loading Numba would double the time of `federated predict`.
        values = np.einsum("ij,...j->i...", features, self.weights, dtype=np.float64) + self.intercept
        loss = LOSSES.get(str(self.settings.get("loss")))
        if not (loss and loss.gives_probabilities):
            return values, None
        log_odds = self.link.log_odds(values)
        return values, scipy.special.expit(log_odds) if values.ndim == 1 else class_probabilities(log_odds)

    def why_not_at(self, site: str | None, trained: str) -> str:
        if site is None:
            return (
                f"The model has different weights for sites {trained}. Name the subjects' site column as "
                f"`site` under [data], or give one site's weights file as the model. {NO_MEAN_MODEL}"
            )
        return (
            f"The model has no weights for site {site!r}, only for {trained}. Leave it out with `drop` under "
            f"[data]. {NO_MEAN_MODEL}"
        )

    def mean_model(self) -> Self | None:
        coupling = COUPLINGS.get(str(self.settings.get("coupling")))
        if self.mean is not None:
            weights, intercept = self.mean[..., :-1], self.mean[..., -1].tolist()
        elif not self.site or (coupling and coupling.one_model):
            weights, intercept = self.weights, self.intercept
        else:
            return None
        return replace(
            self,
            site="",
            weights=weights,
            intercept=intercept,
            settings={name: value for name, value in self.settings.items() if name != "adapted"},
            transform=self.transform.for_new_site(),
            mean=None,
            link=self.mean_link,
        )

    @property
    def differs_from_mean(self) -> bool:
        return self.mean is not None

    def adapted(self, site: str, everyone: Rows, labelled: Rows, labels: np.ndarray, pull: float) -> Self:
        """A mean model, moved towards a new site's `labelled` rows. ComBat learns from `everyone` there."""
        transform, settings = self.transform.at_site(everyone), self.settings
        rule = "balanced" if settings.get("thresholds") else settings.get("class_weight")
        move = partial(
            adapt,
            transform.apply(labelled),
            loss=settings.get("loss", "hinge"),
            pull=pull,
            scales=transform.adaptation_scales(self.weights),
            unit=settings.get("target_scale", 1.0),
        )
        intercept: Any
        if self.weights.ndim == 1:
            weights, intercept = move(labels, self.weights, self.intercept, class_weight=rule)
        else:  # a class that these subjects lack keeps the mean model's weights
            weights, intercept = self.weights.copy(), list(self.intercept)
            for c in np.unique(labels).astype(int) - 1:
                own = np.where(labels == c + 1, 1, -1), weights[c], intercept[c]
                weights[c], intercept[c] = move(*own, class_weight=against_rest(rule, c))
        about = {
            "pull": pull,
            **(self.outcome.classes(self.outcome.figures_of(labels)) or {"subjects": len(labels)}),
        }
        return replace(
            self,
            site=site,
            weights=weights,
            intercept=intercept,
            settings=settings | {"adapted": about},
            transform=transform,
            mean=np.concatenate([self.weights, np.expand_dims(self.intercept, -1)], axis=-1),
        )

    def save(self, folder: Path) -> None:
        """With the mean model beside it, to be handed on."""
        self.write(folder / self.file_name(self.model_id))
        if mean := self.mean_model():
            mean.write(folder / f"mean-{self.model_id}.npz")

    def _stored(self) -> tuple[dict[str, Any], Arrays]:
        about = {name: getattr(self, name) for name in ("model_id", "intercept", "link", "mean_link")}
        return about, {"weights": self.weights} | ({} if self.mean is None else {"mean": self.mean})

    @staticmethod
    def _restored(about: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
        arrays |= {name: array.astype(np.float64) for name, array in arrays.items()}
        weights, mean = arrays.pop("weights"), arrays.pop("mean", None)
        intercept = np.array(about["intercept"], dtype=np.float64)
        rows = (size,) if (size := outcome_of({"cohort": about["settings"]}).n_models) > 1 else ()
        if not (
            weights.ndim and weights.shape[:-1] == intercept.shape == rows and np.isfinite(intercept).all()
        ):
            raise ValueError("its weights are not a row of finite numbers")
        if mean is not None and mean.shape != (*rows, weights.shape[-1] + 1):
            raise ValueError("its mean model does not match its weights")
        links = np.array([about.get(name, Link()) for name in _LINKS], dtype=np.float64)
        if links.shape != (2, 2, *rows) or not np.isfinite(links).all():
            raise ValueError("its calibration is not finite")
        fields = {
            "model_id": str(about["model_id"]),
            "weights": weights,
            "intercept": intercept.tolist(),
            "mean": mean,
        }
        return fields | {name: Link(*link) for name, link in zip(_LINKS, links.tolist(), strict=True)}
