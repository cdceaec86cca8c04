"""Group statistics: a linear model for each edge. See docs/explanation/group-statistics.md."""
