"""Makes a worker one of the ranks of an example."""

from ..frameworks import provide_group as provide_group
