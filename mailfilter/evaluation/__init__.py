"""Measuring and showing a model. Nothing here changes the live one."""
