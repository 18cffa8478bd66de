% Eight pumps went on a life test that ended after 150 hours. Do they wear out, and how likely is
% a new one to fail early?
%
%   hplp query programs/lifetimes.pl                                      0.97747 for wears_out
%   hplp expect programs/lifetimes.pl shape                               2.2648

shape ~ gamma(2, 1).
scale ~ lognormal(4.5, 1).
life(_) ~ weibull(shape, scale).

wears_out :- shape > 1.          % The hazard rises with age.
fails_early :- life(new) < 30.

% Six failures were seen.
evidence(life(1) ~= 55).
evidence(life(2) ~= 66).
evidence(life(3) ~= 87).
evidence(life(4) ~= 98).
evidence(life(5) ~= 120).
evidence(life(6) ~= 143).

% Two pumps were still running: their lives are censored.
evidence(life(7) > 150).
evidence(life(8) > 150).

query(wears_out).
query(fails_early).
