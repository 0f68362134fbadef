"""Clients record what they see while a nemesis injects faults, and checkers judge the record."""
