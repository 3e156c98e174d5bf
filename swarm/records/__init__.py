"""What a run leaves behind: its trace and its result."""
