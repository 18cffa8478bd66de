% A coin of unknown bias shows 7 heads in 10 tosses.
%
%   hplp query programs/biased_coin.pl                                    0.8665771 for favours_heads
%   hplp expect programs/biased_coin.pl bias                              0.6428571

bias ~ beta(2, 2).

% The tosses are independent only once the bias is known.
heads_in(Tosses) ~ binomial(Tosses, bias).
next_toss ~ flip(bias).

favours_heads :- bias > 0.5.
heads_next :- next_toss ~= true.

evidence(heads_in(10) ~= 7).
query(favours_heads).
query(heads_next).
