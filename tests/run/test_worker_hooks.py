"""What a worker wraps or adds stays out of the way of the examples."""

import pytest

from support import documented

DEPRECATES = """
def deprecate(old, value):
    globals()["__getattr__"] = {old: value}.__getitem__
"""


def test_an_example_may_give_its_module_a_getattr(project):
    example = """>>> import sample
>>> def new(): ...
>>> deprecate("old", new)
>>> new()
>>> sample.old is new
True"""
    assert project.run(DEPRECATES + documented(example)).statuses == ["passed"]


def test_an_example_may_give_its_module_a_class(project):
    example = """>>> import sample, types
>>> class Lazy(types.ModuleType):
...     answer: int = 42
>>> sample.__class__ = Lazy
>>> class Other:
...     size: int
>>> sample.answer
42"""
    assert project.run(documented(example)).statuses == ["passed"]


@pytest.mark.parametrize("flags", [(), ("--changed",)])
def test_a_watched_builtin_can_be_pickled_and_is_not_copied(project, flags):
    example = """>>> import copy, pickle
>>> pickle.loads(pickle.dumps(getcwd))() == getcwd()
True
>>> pickle.loads(pickle.dumps(stat))(".").st_mode == stat(".").st_mode
True
>>> copy.deepcopy(stat) is stat
True"""
    source = "from os import getcwd, stat\n" + documented(example)
    assert project.run(source, *flags).statuses == ["passed"]
