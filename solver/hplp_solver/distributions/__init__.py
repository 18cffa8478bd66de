"""The distributions, each declared once."""

from hplp_solver.distributions import bounded, choices, counts, lognormal, positive, real
from hplp_solver.distributions.family import Family
from hplp_solver.distributions.plain import arrays as arrays

NORMAL: Family = real.NORMAL
GAUSSIAN: Family = real.Gaussian()
LAPLACE: Family = real.Laplace()
LOGISTIC: Family = real.Logistic()
STUDENT_T: Family = real.StudentT()
GUMBEL: Family = real.Gumbel()
EXPONENTIAL: Family = positive.EXPONENTIAL
WEIBULL: Family = positive.Weibull()
GAMMA: Family = positive.GAMMA
INVERSE_GAMMA: Family = positive.InverseGamma()
LOGNORMAL: Family = lognormal.Lognormal()
UNIFORM: Family = bounded.Uniform()
TRIANGULAR: Family = bounded.Triangular()
BETA: Family = bounded.Beta()
FLIP: Family = choices.Flip()
CATEGORICAL: Family = choices.Categorical()
POISSON: Family = counts.Poisson()
BINOMIAL: Family = counts.Binomial()
GEOMETRIC: Family = counts.Geometric()
NEGATIVE_BINOMIAL: Family = counts.NEGATIVE_BINOMIAL
UNIFORM_INT: Family = counts.UniformInt()

FAMILIES: dict[str, Family] = {
    family.name: family for family in list(globals().values()) if isinstance(family, Family)
}
