% A project whose tasks take uncertain numbers of days. Each starts when all that it
% waits for are done. Will it be late?
%
%   hplp query programs/schedule.pl                                       0.1003157
%   hplp query programs/schedule.pl late --below 0.2

deadline(36).

days(design) ~ gamma(8, 1).
days(hardware) ~ gamma(6, 2).
days(software) ~ lognormal(2.4, 0.3).
days(testing) ~ triangular(4, 6, 11).

waits_for(design, []).
waits_for(hardware, [design]).
waits_for(software, [design]).
waits_for(testing, [hardware, software]).

% Both branches share the design's duration, so their finishing times are dependent.
finish(Task, Day) :- waits_for(Task, Earlier), all_done(Earlier, Start), Day is Start + days(Task).

all_done([], 0).
all_done([Task | Others], Day) :- finish(Task, A), all_done(Others, B), Day is max(A, B).

late :- finish(testing, Day), deadline(Deadline), Day > Deadline.

query(late).
