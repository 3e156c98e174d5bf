"""What a user writes down: agents, tools, guards and the settings of a team. None of it holds anything of a run.

Each checks its own arguments as it is made, so that a mistake raises at the line that has it. Most of the folder serves
`tools`, which takes a function as its author wrote it: `callables`, `docstrings` and `schemas` describe it to a model,
`lenient` understands a model's slips, and `lazy` and `foreign` make data of whatever it returns.
"""
