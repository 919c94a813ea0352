"""Tolerances measured by replaying a project's history through the gate. Pure, as the gate is."""
