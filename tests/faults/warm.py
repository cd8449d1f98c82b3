"""Importing this loads all that a worker of the fault run needs, kernels included."""

import tomllib

import hedgerow.agent
import hedgerow.cli.serve
import hedgerow.runtime.kafka.worker  # noqa: F401
from tests.faults.traffic import FAMILIES, SETTINGS
from tests.support.driving import Driver, label, question

driver = Driver(**tomllib.loads(SETTINGS))
driver.engine.warm_up()
for family in FAMILIES:
    tenant = f"{family}-0"
    driver.send(question(1, tenant=tenant), label(1, tenant=tenant), {"tenant": tenant, "id": 2, "pages": [1]})
