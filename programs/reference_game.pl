% A speaker picks one word to point at one of three things, and says "blue". Two things
% are blue, but for the circle "circle" would have been clearer, so a listener leans
% towards the square. After Noah Goodman's talk on WebPPL.
%
%   hplp query programs/reference_game.pl                                 0.6 for blue_square

describes(blue, blue_square).
describes(blue, blue_circle).
describes(green, green_square).
describes(square, blue_square).
describes(square, green_square).
describes(circle, blue_circle).

thing ~ uniform([blue_square, blue_circle, green_square]).
word ~ uniform([blue, green, square, circle]).

% subquery(Goal, P, Evidence) answers a query in a world of its own. Here it is what
% one person imagines of another.

% A literal listener picks any thing that the word is true of.
true_of_thing(Word) :- thing ~= Thing, describes(Word, Thing).
P::literal_picks(Thing) :- word ~= Word, subquery(thing ~= Thing, P, [true_of_thing(Word)]).

% The speaker prefers words that lead the literal listener to the right thing.
P::says(Word) :- thing ~= Thing, subquery(word ~= Word, P, [literal_picks(Thing)]).

means(Thing) :- thing ~= Thing.

evidence(says(blue)).
query(means(_)).
