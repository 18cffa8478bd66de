% The model of docs/tutorial.md: two pumps in parallel behind one valve.
%
%   hplp query programs/pumps.pl                                          0.001237

hours(1000).
0.001::valve_stuck.                                  % true with this probability
rate ~ lognormal(median = 1e-5, error_factor = 3).   % an uncertain number
life(_) ~ exponential(rate).                         % one variable for each pump

down(Pump) :- hours(H), life(Pump) < H.
no_flow :- valve_stuck.
no_flow :- down(a), down(b).
query(no_flow).
