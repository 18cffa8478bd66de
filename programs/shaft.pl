% Does a round shaft yield under bending and torsion? Five coupled variables, and a rare event.
% Units are newtons and millimetres.
%
%   hplp query programs/shaft.pl yields --rel-eps 0.05 --risk 1e-9
%   hplp query programs/shaft.pl yields --below 1e-4 --risk 0

strength ~ lognormal(mean = 400, cov = 0.08).
diameter ~ uniform(39.5, 40.5).
force ~ gumbel(2600, 300).
arm ~ normal(300, 6).
torque ~ normal(900000, 120000).

% The stress at the surface, by von Mises.
yields :-
    Moment is sqrt((force * arm) ** 2 + 0.75 * torque ** 2),
    32 * Moment / (pi * diameter ** 3) > strength.
