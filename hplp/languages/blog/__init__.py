"""The BLOG language, as a front end to the ground model.

text -> parser -> declarations -> checker and definitions -> lowering -> nodes
"""

from hplp.languages.blog.program import read

__all__ = ["read"]
