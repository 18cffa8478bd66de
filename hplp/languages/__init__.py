"""Front ends: each reads one language and grounds questions to a `Problem`."""
