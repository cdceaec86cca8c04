"""Group statistics: a linear model for each edge, from sums over sites. See docs/guides/compare-groups.md."""
