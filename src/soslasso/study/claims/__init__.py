"""From held-out decisions to what a study can claim: scores, evidence, and the population."""
