% A large harvest lowers the price of fruit, and a subsidy raises it. Will a customer
% buy? After Binder and others (1997), as adapted in Arjen Hommersom's talk on IHPMC.
%
%   hplp query programs/fruit.pl "buy(apple)"                             0.4640787
%   hplp query programs/fruit.pl "buy(apple) ; buy(banana)"               0.5457078

harvest(apple) ~ normal(12000, 1000).
harvest(banana) ~ normal(10000, 1500).
willing_to_pay(apple) ~ gamma(10, 18).
willing_to_pay(banana) ~ gamma(12, 10).
0.3::subsidised(apple).
0.5::subsidised(banana).

% `is` with a random variable gives a symbolic value, which rules pass on like a number.
base_price(apple, P) :- P is 250 - 0.007 * harvest(apple).
base_price(banana, P) :- P is 200 - 0.006 * harvest(banana).

% `\+` is negation.
price(Fruit, P) :- base_price(Fruit, Base), subsidised(Fruit), P is Base + 50.
price(Fruit, P) :- base_price(Fruit, P), \+ subsidised(Fruit).

buy(Fruit) :- price(Fruit, P), P =< willing_to_pay(Fruit).

% A query with a free variable gives a row for each instance.
query(buy(_)).
