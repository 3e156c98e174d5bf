"""What a user writes down: agents, tools, guards and the settings of a team. None of it holds anything of a run."""
