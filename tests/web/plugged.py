"""``hedgerow`` with a plug-in learner, whose tenants are quarantined once the service starts without it."""

from hedgerow.cli import main
from hedgerow.learners import registry

if __name__ == "__main__":
    registry.register("plug-in", registry.find("adahedge"))
    main()
