"""The ground model, its operators and its normal form."""
