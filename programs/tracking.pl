% A cart is pushed along a track. Its wheels slip by an unknown amount at each step, and a noisy
% sensor reads its position. Where is it now? The model is written in DC's time slices.
%
%   hplp query programs/tracking.pl                                       0.6953656
%   hplp sample programs/tracking.pl slip
%
% In Python, hplp.load("programs/tracking.pl").filter() goes on from here, one reading at a time.

slip ~ normal(0, 0.3).

position:0 ~ normal(0, 1).
position:t+1 ~ normal(position:t + Distance - slip, 0.5) := action(push(Distance)).
observation(sensor):t+1 ~ normal(position:t+1, 1).

past_gate:t := position:t > 3.

action(push(1)):1.
action(push(1)):2.
action(push(2)):3.
action(push(0)):4.

evidence(observation(sensor):1 ~= 0.6).
evidence(observation(sensor):2 ~= 1.9).
evidence(observation(sensor):3 ~= 3.1).
evidence(observation(sensor):4 ~= 3.3).

query(past_gate:4).
