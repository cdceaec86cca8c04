"""The Gaussian-process classifier, alone and across sites. See docs/explanation/gaussian-process.md."""

INFERENCES = {"ep": "expectation propagation", "laplace": "the Laplace approximation", "mcmc": "sampling"}
