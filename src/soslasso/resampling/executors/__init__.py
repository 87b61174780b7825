"""Where pieces of work are computed. Results never depend on the choice."""
