"""Filling video frames from the background that other frames show."""
