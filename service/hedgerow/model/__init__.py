"""One tenant's learner, with its experts' names, its regret accounts and its stored form."""
