"""The compiled inner loops, each tested against its plain formula."""
