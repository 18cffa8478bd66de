"""The likeliest assignment, the best decisions, and the parameters that fit examples."""
