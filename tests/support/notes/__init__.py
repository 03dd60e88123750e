"""A tenant app, as an application would write one."""
