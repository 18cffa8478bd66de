"""The built-in predicates. Importing a module here registers those that it defines."""

from hplp.languages.prolog.builtins import inspection, lists, ordering, probabilistic, text
from hplp.languages.prolog.builtins.registry import BUILTINS

__all__ = ["BUILTINS", "inspection", "lists", "ordering", "probabilistic", "text"]
