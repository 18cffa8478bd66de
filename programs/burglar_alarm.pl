% The classic alarm network. John phones to say that the alarm is ringing, but Mary does
% not. Is there a burglar?
%
%   hplp query programs/burglar_alarm.pl                                  0.0002232 for burglary

0.001::burglary.
0.002::earthquake.

% A conditional probability table is one rule a row.
0.999::alarm :- burglary, earthquake.
0.91::alarm :- burglary, \+ earthquake.
0.06::alarm :- \+ burglary, earthquake.
0.05::alarm :- \+ burglary, \+ earthquake.

0.95::calls(john) :- alarm.
0.1::calls(john) :- \+ alarm.
0.99::calls(mary) :- alarm.
0.3::calls(mary) :- \+ alarm.

% Evidence can also say that something is false.
evidence(calls(john), true).
evidence(calls(mary), false).

query(burglary).
query(earthquake).
