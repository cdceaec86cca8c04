"""What every analysis uses to ask the sites: sums, the cohorts and the journal."""
