"""Programs: how they are recorded, and the plan that replays one."""
