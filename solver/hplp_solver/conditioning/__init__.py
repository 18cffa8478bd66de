"""From a ground model to tasks in normal form."""
