"""A risk analyst's questions about a ground model: cut sets, importance, quantiles and chances."""
