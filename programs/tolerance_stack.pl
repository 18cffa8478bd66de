% Spacers and two bearings are stacked in a housing. How often does the stack not fit?
% Sums of independent variables cost time in proportion to their length, whatever
% their distributions.
%
%   hplp query programs/tolerance_stack.pl                                0.0137766
%   hplp query programs/tolerance_stack.pl --sweep housing_mean=70.1:70.3:0.05

spacers(8).
housing_mean(70.2).

spacer(_) ~ uniform(4.95, 5.05).
bearing(_) ~ normal(15, 0.02).
housing ~ normal(Mean, 0.03) :- housing_mean(Mean).

% Arguments are not evaluated, so compute an index with `is` before you use it.
stack(0, Length) :- Length is bearing(front) + bearing(back).
stack(N, Length) :- N > 0, M is N - 1, stack(M, Below), Length is Below + spacer(N).

jams :- spacers(N), stack(N, Length), Length > housing.

query(jams).
