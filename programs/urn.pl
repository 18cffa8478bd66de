% An urn holds an unknown number of wooden and metal balls. We draw a black one: is it
% large? After Nitti, De Laet and De Raedt (2016).
%
%   hplp query programs/urn.pl                                            0.6464974
%   hplp query programs/urn.pl "colour(1) ~= C"
%   hplp sample programs/urn.pl balls --seed 1

balls ~ uniform([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]).

% A variable exists only where the body of one of its clauses holds: with three balls
% there is no material(4), and every goal that needs it fails.
material(Ball) ~ {0.3: wood, 0.7: metal} :- balls ~= N, between(1, N, Ball).

colour(Ball) ~ uniform([grey, blue, black]) :- material(Ball) ~= metal.
colour(Ball) ~ uniform([black, brown]) :- material(Ball) ~= wood.
size(Ball) ~ beta(2, 3) :- material(Ball) ~= metal.
size(Ball) ~ beta(4, 2) :- material(Ball) ~= wood.

% The body can compute the distribution's parameters.
drawn ~ uniform(All) :- balls ~= N, findall(Ball, between(1, N, Ball), All).

drew_black :- colour(drawn) ~= black.
drew_large :- size(drawn) > 0.4.

evidence(drew_black).
query(drew_large).
