"""The normal form that conditioning produces and the planner works in."""
