"""The form in which the values of a categorical covariate are compared."""

from federated.data.tables.cells import code, number

_SYNONYMS = {
    "male": "m",
    "man": "m",
    "female": "f",
    "woman": "f",
    "no": "n",
    "false": "n",
    "yes": "y",
    "true": "y",
}


def category(cell: str) -> str | float:
    """`Siemens` and `SIEMENS` are one category, and so are `3` and `3.0`, or `F` and `female`."""
    return _SYNONYMS.get(code(cell), code(cell)) if (value := number(cell)) is None else value
