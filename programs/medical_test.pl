% One patient in a hundred is ill. The test finds 80% of them, and wrongly flags 9.6% of
% the others. A positive result is still most likely a false alarm.
%
%   hplp query programs/medical_test.pl                                   0.0776398

0.01::ill.

% A probabilistic rule fires with its probability where its body holds.
0.8::positive :- ill.
0.096::positive :- \+ ill.

evidence(positive).
query(ill).
