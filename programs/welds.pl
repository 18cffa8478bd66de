% A logistic regression: which settings make a weld crack? The records are simulated, and each
% setting is in standard deviations from its usual value.
%
%   hplp query programs/welds.pl "effect(speed) > 0" --eps 0.005 --risk 1e-9
%   hplp expect programs/welds.pl "effect(preheat)" --eps 0.02 --risk 1e-9

effect(_) ~ normal(0, 2).

cracks(W) ~ flip(sigmoid(Score)) :-
    weld(W, Speed, Preheat, Current, _),
    Score is effect(base) + effect(speed) * Speed + effect(preheat) * Preheat
        + effect(current) * Current.

evidence(cracks(W) ~= Seen) :- weld(W, _, _, _, Seen).

weld(1, -0.8, -1.3, -0.2, true).    weld(2, 1.1, 0.1, -0.6, true).
weld(3, 0.7, 1.6, 0.3, true).       weld(4, -1.0, 1.6, 0.2, false).
weld(5, -0.1, -1.2, -0.6, true).    weld(6, -0.7, 0.6, -0.1, true).
weld(7, 0.4, 0.8, -1.6, false).     weld(8, -1.0, -0.2, -1.3, true).
weld(9, 0.0, -0.3, -1.0, true).     weld(10, -1.1, -1.4, 0.2, false).
weld(11, 1.2, 0.7, -2.0, true).     weld(12, -1.1, 0.0, 0.0, false).
weld(13, -0.2, -0.3, 1.0, false).   weld(14, 0.7, -1.1, -0.3, false).
weld(15, 1.4, 0.6, 2.4, false).     weld(16, 0.8, 0.8, -0.6, false).
weld(17, 1.4, -0.4, 0.2, true).     weld(18, 0.6, -0.4, -0.2, false).
weld(19, 0.1, -0.9, 0.9, false).    weld(20, -1.2, -1.3, 1.0, true).
weld(21, -1.0, -1.1, 0.4, false).   weld(22, -1.3, 0.6, -1.2, false).
weld(23, 0.0, -0.4, -0.1, false).   weld(24, -0.5, -1.3, -1.8, true).
weld(25, -0.4, 0.3, -0.5, true).    weld(26, -0.7, -0.5, 0.2, false).
weld(27, 0.1, 1.9, 0.5, true).      weld(28, 1.7, 0.3, -0.9, true).
weld(29, 0.0, -0.6, -0.6, false).   weld(30, 0.0, 1.1, -0.3, false).
weld(31, 1.9, -1.2, 0.3, true).     weld(32, -1.1, -1.0, 0.0, false).
weld(33, -0.5, 0.1, 0.7, true).     weld(34, 0.9, 0.5, 0.5, true).
weld(35, 0.6, 0.1, 0.7, true).      weld(36, -0.3, 0.8, 0.6, false).
