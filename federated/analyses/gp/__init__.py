"""The Gaussian-process classifier, on one machine and across sites. See docs/guides/gaussian-process.md."""

INFERENCES = {"ep": "expectation propagation", "laplace": "the Laplace approximation", "mcmc": "sampling"}
