% A hierarchical regression: cracks grow along a line of their own in each of six girders, and the
% lines come from one population. How fast do cracks grow, and where will a new girder's be at 8?
%
%   hplp sample programs/growth.pl

rate ~ normal(0, 2).                       % Millimetres a year, over the whole population.
start ~ normal(2, 2).
rate_spread ~ lognormal(-1.5, 1).
start_spread ~ lognormal(-1, 1).
noise ~ lognormal(-1.5, 1).

own_rate(_) ~ normal(rate, rate_spread).
own_start(_) ~ normal(start, start_spread).
crack(Girder, Year) ~ normal(own_start(Girder) + own_rate(Girder) * Year, noise).

% Lengths in millimetres after 1, 2, 3 and 4 years.
inspected(a, [2.5, 3.1, 3.4, 4.1]).
inspected(b, [2.0, 2.2, 2.8, 3.0]).
inspected(c, [3.1, 3.9, 4.3, 5.2]).
inspected(d, [2.2, 2.9, 3.1, 3.5]).
inspected(e, [2.9, 3.3, 4.2, 4.6]).
inspected(f, [2.4]).                       % One reading: the others lend it their strength.

evidence(crack(Girder, Year) ~= Length) :- inspected(Girder, Lengths), nth1(Year, Lengths, Length).

critical(Girder) :- crack(Girder, 8) > 7.

query(rate).
query(critical(f)).
query(critical(new)).
