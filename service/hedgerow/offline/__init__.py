"""Work on files: replay, oracles, reports, boosting, games and dimensions."""
