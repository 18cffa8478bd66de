% When only ranges are known. Each mass below lies somewhere in its region, and nothing
% says where, so a query has a lower and an upper probability. After Michels, Hommersom,
% Lucas and Velikova (2015).
%
%   hplp query programs/credal.pl                                         0.49 to 0.88

load(I) ~ {
    0.7: (0 =< load(I), load(I) =< 1),
    0.2: (1 =< load(I), load(I) =< 2),
    0.1: (2 =< load(I), load(I) =< 3)
}.

% The lower probability counts the pairs of regions that lie wholly inside this
% constraint; the upper one counts those that touch it.
safe :- load(1) + 0.25 * load(2) < 1.375.

query(safe).
