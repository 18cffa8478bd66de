% Toss a coin until it shows heads, and count the tails. The recursion has no end, so
% it is unfolded only as far as the precision needs; the rest counts as undecided.
%
%   hplp query programs/geometric.pl --eps 1e-9                           0.6666667

0.5::heads(_Toss).

tails(SoFar, SoFar) :- heads(SoFar).
tails(SoFar, Total) :- \+ heads(SoFar), Next is SoFar + 1, tails(Next, Total).

even :- tails(0, Total), Total mod 2 =:= 0.

query(even).
