"""Who took part: the sites' rules, the flow of participants, and Table 1."""
