% American grades end at 4 and Indian ones at 10, and a few students in each country get
% the very top grade.
%
%   hplp query programs/indian_gpa.pl american --given "gpa ~= 4"         1
%   hplp query programs/indian_gpa.pl american --given "gpa ~= 3"         0.7142857
%
% At 3, two densities are compared. At exactly 4, the Americans have a point mass, which
% outweighs any density.

0.5::american.
0.01::perfect.

top(4) :- american.
top(10) :- \+ american.

% Where several clauses hold, the first wins. val is a constant.
gpa ~ val(Top) :- perfect, top(Top).
gpa ~ uniform(0, Top) :- top(Top).

query(american).
