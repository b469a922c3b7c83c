"""Deployment packages: directories that hold a model, a program that runs it, and reference outputs."""
