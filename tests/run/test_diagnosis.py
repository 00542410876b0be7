"""Advice is given only where the failure bears it out."""

from support import module_with

DRAW = ">>> import random\n>>> x = random.random()\n"
RANDOM = [
    f"{DRAW}>>> x\n2.5",
    f"{DRAW}>>> dict(loss=x / 3, step=1)\n{{'loss': 2.5, 'step': 1}}",
    ">>> import random\n>>> random.randint(1, 6) + random.randint(1, 6)\n13",
    ">>> import random\n>>> random.choice(['a', 'b'])\n'c'",
]
STALE = [
    f"{DRAW}>>> sorted({{'bias': x, 'weight': x}})\n['bias', 'kernel']",
    f"{DRAW}>>> dict(loss=x)\n{{'error': 2.5}}",
    f"{DRAW}>>> d = {{'w': x, 'lr': 0.001}}\n>>> d['lr']\n0.002",
    f"{DRAW}>>> d = {{'w': x, 'steps': 1}}\n>>> d['steps']\n2",
    f"{DRAW}>>> d = {{'w': random.choice('ab'), 'name': 'a'}}\n>>> d['name']\n'b'",
    f"{DRAW}>>> [x, x]\n[2.5]",
    f"{DRAW}>>> min(x + 1, 1.0)\n2.0",
    f"{DRAW}>>> print(f'array([{{x}}], shape=(1,))')\narray([2.5], shape=(2,))",
]


def causes(result):
    return [(example["failures"][0]["cause"] or {}).get("kind") for example in result.examples]


def test_output_is_called_random_only_if_another_draw_would_explain_it(project):
    result = project.run(module_with(*RANDOM, *STALE))
    assert causes(result) == ["unseeded"] * len(RANDOM) + [None] * len(STALE)


def test_a_flag_is_advised_for_another_spelling_but_not_for_a_wrong_digit(project):
    shown = ">>> print('tensor([0.3333])')\narray([0.33333334], dtype=float32)"
    tiny, whole = ">>> 1e-12\n1e-08", ">>> 2.0\n2"
    hints = [example["hint"] for example in project.run(module_with(shown, tiny, whole)).examples]
    assert ("ARRAY_CMP" in hints[0], hints[1], "NUMPY_CMP" in hints[2]) == (True, "", True)


def test_data_files_are_advised_for_a_file_that_the_project_has(project):
    project.write("data/my rates.csv", "1")
    reads = ">>> open('./data/my rates.csv')", ">>> open('data/gone.csv')"
    result = project.run(module_with(*reads))
    assert causes(result) == ["data-file", "exception"]
    assert 'add "data/my rates.csv" to `data-files`' in result.examples[0]["hint"]
