% Ten parts in a line share one temperature. A part fails if it breaks, if it is
% too hot, or if the part that feeds it fails. After Michels, Hommersom and Lucas (2016).
%
%   hplp query programs/diagnosis.pl "fails(9)" --given "fails(0)"        0.10004504

% Plain facts, so that --set and --sweep can replace them.
parts(10).
p(0.0001).
limit_mean(60).

% `Name ~ Distribution` declares a random variable. A name with a free argument
% declares an independent one for each part.
temp ~ normal(20, 5).
limit(_) ~ normal(Mean, 5) :- limit_mean(Mean).

% `P::Head` holds with probability P.
P::broken(_) :- p(P).

% In arithmetic, a random variable's name stands for its value.
fails(I) :- broken(I).
fails(I) :- temp > limit(I).
fails(I) :- parts(N), J is I + 1, J < N, fails(J).

% Part I + 1 feeds part I. Were it the other way round, fails(0) would entail
% fails(9), and the answer above would be exactly 1.

query(fails(0)).
