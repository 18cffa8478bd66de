"""What can be asked of a model, one kind of question a module."""
