% A cooling loop has two duty pumps, a standby pump and two valves in series. Does it stop within
% a year? docs/risk.md goes through its cut sets, importance and uncertainty.
%
%   hplp query programs/plant.pl                                          0.0171

:- csv_load('plant_parts.csv', part).   % part(Name, Kind, Weibull shape, scale in hours).
hours(8760).

% The data sheets may flatter or wrong all parts of one kind alike.
quality(pump) ~ lognormal(0, 0.3).
quality(valve) ~ lognormal(0, 0.6).
life(P) ~ weibull(Shape, Scale * quality(Kind)) :- part(P, Kind, Shape, Scale).

0.02::grid_lost.
0.03::diesel_fails.
0.05::no_switchover.

down(P) :- hours(H), life(P) < H.

no_cooling :- part(V, valve, _, _), down(V).
no_cooling :- down(pump_a), down(pump_b), (down(standby) ; no_switchover).
no_cooling :- grid_lost, diesel_fails.

query(no_cooling).
