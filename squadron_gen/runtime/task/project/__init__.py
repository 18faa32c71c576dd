"""The actions of Squadron's steps, which work on a project."""
