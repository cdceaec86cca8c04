"""A site's saved linear model."""

import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy  # which loads its parts only when they are used
from numpy.typing import NDArray

from federated.analyses.linear.adaptation import adapt
from federated.analyses.linear.kernels.decisions import decisions
from federated.analyses.linear.objective.couplings import COUPLINGS, WITH_A_MEAN
from federated.analyses.linear.objective.losses import LOSSES
from federated.analyses.saved import Arrays, SavedModel
from federated.features.transform import Rows, Transform
from federated.protocol.arrays import unpack
from federated.protocol.envelope_pb2 import Release
from federated.validation.calibration import Link

NO_MEAN_MODEL = f"For a site that did not train, train a linear model with coupling = {WITH_A_MEAN}."


def released_transform(release: Release) -> Transform:
    """What a site gave with its weights."""
    arrays = {name: unpack(array) for name, array in release.transform.items()}
    return Transform.from_arrays(arrays, release.weights.shape[0] - 1, json.loads(release.names))


@dataclass(frozen=True)
class SiteModel(SavedModel):
    """A subject's decision is `features @ weights + intercept`, after `transform`."""

    model_id: str
    weights: NDArray[np.float64]
    intercept: float
    mean: NDArray[np.float64] | None = None  # the sites' mean weights, and then their mean intercept
    link: Link = field(default_factory=Link)  # gives the probabilities of a logistic model
    mean_link: Link = field(default_factory=Link)

    prefix, format = "weights", 4
    max_bytes = 1 << 30  # 1,000 regions need 4 MB

    @property
    def n_features(self) -> int:
        return len(self.weights)

    def predict(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        intercepts, rows = np.array([self.intercept]), np.zeros(len(features), np.intp)
        values = decisions(features, self.weights[None], intercepts, rows)
        loss = LOSSES.get(str(self.settings.get("loss")))
        return values, scipy.special.expit(
            self.link.log_odds(values)
        ) if loss and loss.gives_probabilities else None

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
            weights, intercept = self.mean[:-1], float(self.mean[-1])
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
        weights, intercept = adapt(
            transform.apply(labelled),
            labels,
            self.weights,
            self.intercept,
            loss=settings.get("loss", "hinge"),
            class_weight="balanced" if settings.get("thresholds") else settings.get("class_weight"),
            pull=pull,
            scales=transform.scales,
            unit=settings.get("target_scale", 1.0),
        )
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
            mean=np.append(self.weights, self.intercept),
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
        weights, mean, intercept = arrays.pop("weights"), arrays.pop("mean", None), float(about["intercept"])
        if weights.ndim != 1 or not np.isfinite(intercept):
            raise ValueError("its weights are not a row of finite numbers")
        if mean is not None and mean.shape != (weights.size + 1,):
            raise ValueError("its mean model does not match its weights")
        links = {name: Link(*map(float, about.get(name, ()))) for name in ("link", "mean_link")}
        if not np.isfinite(list(links.values())).all():
            raise ValueError("its calibration is not finite")
        model_id = str(about["model_id"])
        return {"model_id": model_id, "weights": weights, "intercept": intercept, "mean": mean, **links}
