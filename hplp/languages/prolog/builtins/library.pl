% Every program can use these, and may replace any of them with its own.

% Lists

append([], []).
append([Xs | Xss], Whole) :- append(Xs, Rest, Whole), append(Xss, Rest).
prefix(Front, Whole) :- append(Front, _, Whole).
head([X | _], X).
nextto(X, Y, Xs) :- append(_, [X, Y | _], Xs).
select(X, Xs, Rest) :- '$insert'(_, X, Xs, Rest).
selectchk(X, Xs, Rest) :- once(select(X, Xs, Rest)).
select(X, [X | Rest], Y, [Y | Rest]).
select(X, [Z | Xs], Y, [Z | Ys]) :- select(X, Xs, Y, Ys).
selectchk(X, Xs, Y, Ys) :- once(select(X, Xs, Y, Ys)).
nth0(I, Xs, X, Rest) :- integer(I), I >= 0, length(Front, I), '$insert'(Front, X, Xs, Rest).
nth0(I, Xs, X, Rest) :- var(I), '$insert'(Front, X, Xs, Rest), length(Front, I).
nth1(I, Xs, X, Rest) :- (var(I) -> nth0(J, Xs, X, Rest), I is J + 1 ; J is I - 1, nth0(J, Xs, X, Rest)).
'$insert'(Front, X, Xs, Rest) :-
    (   '$proper'(Xs)
    ->  append(Front, [X | Back], Xs), append(Front, Back, Rest)
    ;   append(Front, Back, Rest), append(Front, [X | Back], Xs)
    ).
proper_length(Xs, N) :- '$proper'(Xs), length(Xs, N).
permutation(Xs, Ys) :- ('$proper'(Xs) -> '$permute'(Xs, Ys) ; length(Ys, _), '$permute'(Ys, Xs)).
'$permute'([], []).
'$permute'(Xs, [Y | Ys]) :- select(Y, Xs, Rest), '$permute'(Rest, Ys).
zip([], [], []).
zip([X | Xs], [Y | Ys], [(X, Y) | Pairs]) :- zip(Xs, Ys, Pairs).
unzip(Pairs, Xs, Ys) :- zip(Xs, Ys, Pairs).
enum_groups(Keys, Values, Key, Group) :- zip(Keys, Values, Pairs), enum_groups(Pairs, Key, Group).
pairs_keys_values([], [], []).
pairs_keys_values([K-V | Pairs], [K | Ks], [V | Vs]) :- pairs_keys_values(Pairs, Ks, Vs).
pairs_keys(Pairs, Keys) :- pairs_keys_values(Pairs, Keys, _).
pairs_values(Pairs, Values) :- pairs_keys_values(Pairs, _, Values).

% Lists as sets

delete([], _, []).
delete([Y | Ys], X, Rest) :- (Y \= X -> Rest = [Y | More] ; Rest = More), delete(Ys, X, More).
is_set(Xs) :- '$proper'(Xs), list_to_set(Xs, Ys), same_length(Xs, Ys).
subset(Xs, Ys) :- maplist('$within'(Ys), Xs).
intersection(Xs, Ys, Both) :- include('$within'(Ys), Xs, Both).
subtract(Xs, Ys, Rest) :- exclude('$within'(Ys), Xs, Rest).
union(Xs, Ys, Either) :- subtract(Xs, Ys, Rest), append(Rest, Ys, Either).
'$within'(Xs, X) :- memberchk(X, Xs).

% Lists of numbers, which may be random

sum_list(Xs, Sum) :- '$chain'(Xs, +, Expression), Sum is Expression.
sumlist(Xs, Sum) :- sum_list(Xs, Sum).
max_list(Xs, Max) :- '$chain'(Xs, max, Expression), Max is Expression.
min_list(Xs, Min) :- '$chain'(Xs, min, Expression), Min is Expression.

% Random choices. Calls with the same identifier and the same lists make the same choice.

select_weighted(Id, Weights, Values, Value, Rest) :-
    maplist(is, Numbers, Weights),
    same_length(Weights, Values),
    '$split_discrete'(Id-Values),
    '$choose'(select_weighted(Id, Values), Numbers, I),
    nth0(I, Values, Value),
    '$without'(I, Values, Rest).
select_weighted(Id, Pairs, Value, Rest) :-
    unzip(Pairs, Weights, Values), select_weighted(Id, Weights, Values, Value, Rest).
select_uniform(Id, Values, Value, Rest) :-
    length(Values, N), make_list(N, 1, Weights), select_weighted(Id, Weights, Values, Value, Rest).
sample_uniform1(Key, Values, Value) :- select_uniform(sample_uniform1(Key), Values, Value, _).

% Fresh draws, as in library(random). The upper end of random/3 is left out.

random(X) :- sample(uniform(0, 1), X).
random(Low, High, X) :-
    L is Low, H is High,
    (integer(L), integer(H) -> Top is H - 1, sample(uniform(L:Top), X) ; sample(uniform(L, H), X)).
random_between(Low, High, X) :- sample(uniform(Low:High), X).
random_member(X, Xs) :- length(Xs, N), N > 0, sample(uniform(1:N), I), nth1(I, Xs, X).

% PRISM's switches. Each call is a new draw, but calls with the same trial share one.

msw(Switch, Value) :- '$switch'(Switch, Law), sample(Law, Value).
msw(Switch, Trial, Value) :- '$switch'(Switch, Law), '$trial'(Law, msw(Switch, Trial), Value).
'$trial'(finite(Items), Id, Value) :-
    findall((P, V), member(P:V, Items), Pairs), select_weighted(Id, Pairs, Value, _).
'$trial'(gaussian(_, _), Id, _) :- '$wrong_switch'(Id, 'is real, so it takes no trial').
'$switch'(Switch, Law) :-
    findall(Values, call(values, Switch, Values), Declared),
    findall(Set, call('$set_sw', Switch, Set), Settings),
    (last(Settings, Setting) -> true ; Setting = uniform),
    (   Declared = [Range | _], '$switch_law'(Range, Setting, Found)
    ->  Law = Found
    ;   '$wrong_switch'(Switch, 'has no values, or a set_sw that does not fit them')
    ).
'$set_sw'(_, _) :- fail.
'$switch_law'(real, norm(Mean, Variance), gaussian(Mean, Variance)).
'$switch_law'([V | Vs], Setting, finite(Items)) :-
    length([V | Vs], N), '$switch_weights'(Setting, N, Ps), maplist('$weighted', Ps, [V | Vs], Items).
'$switch_weights'(uniform, N, Ps) :- make_list(N, 1 / N, Ps).
'$switch_weights'([P | Ps], _, [P | Ps]).
'$switch_weights'(Sum + P, N, Ps) :-
    (number(Sum) -> Front = [Sum] ; '$switch_weights'(Sum, N, Front)), append(Front, [P], Ps).
'$weighted'(P, Value, P:Value).

% ProbLog's library(aggregate): a function of the values in each group of a goal's solutions.

aggregate(Function, Value, Key, Goal, (Key, Result)) :-
    all(t(Key, Value, Goal), Goal, Solutions),
    findall((K, V), member(t(K, V, _), Solutions), Pairs),
    enum_groups(Pairs, Key, Values),
    '$aggregate_with'(Function, Values, Result).
'$aggregate_with'(min, Xs, Min) :- min_list(Xs, Min).
'$aggregate_with'(max, Xs, Max) :- max_list(Xs, Max).
'$aggregate_with'(F, Xs, Result) :- F \== min, F \== max, call(F, Xs, Result).
sum(Xs, Sum) :- sum_list(Xs, Sum).
avg(Xs, Mean) :- sum_list(Xs, Sum), length(Xs, N), Mean is Sum / N.

% ProbLog's library(cut): of clauses that are numbered by an extra first argument, only those with
% the lowest number that succeeds.

cut(Goal) :- cut(Goal, _).
cut(Goal, Number) :-
    Goal =.. [Name | Args], Numbered =.. [Name, N | Args],
    findall(N, clause(Numbered, _), Numbers), sort(Numbers, Sorted),
    append(Lower, [Number | _], Sorted),
    \+ (member(N, Lower), call(Numbered)),
    N = Number, call(Numbered).

% Goals as arguments

maplist(_, []).
maplist(G, [A | As]) :- call(G, A), maplist(G, As).
maplist(_, [], []).
maplist(G, [A | As], [B | Bs]) :- call(G, A, B), maplist(G, As, Bs).
maplist(_, [], [], []).
maplist(G, [A | As], [B | Bs], [C | Cs]) :- call(G, A, B, C), maplist(G, As, Bs, Cs).
maplist(_, [], [], [], []).
maplist(G, [A | As], [B | Bs], [C | Cs], [D | Ds]) :- call(G, A, B, C, D), maplist(G, As, Bs, Cs, Ds).
partition(_, [], [], []).
partition(G, [X | Xs], In, Out) :-
    (call(G, X) -> In = [X | Is], Out = Os ; In = Is, Out = [X | Os]), partition(G, Xs, Is, Os).
partition(_, [], [], [], []).
partition(G, [X | Xs], Less, Same, More) :-
    call(G, X, Sign),
    '$sort_into'(Sign, X, t(Ls, Ss, Ms), t(Less, Same, More)),
    partition(G, Xs, Ls, Ss, Ms).
'$sort_into'(<, X, t(Ls, Ss, Ms), t([X | Ls], Ss, Ms)).
'$sort_into'(=, X, t(Ls, Ss, Ms), t(Ls, [X | Ss], Ms)).
'$sort_into'(>, X, t(Ls, Ss, Ms), t(Ls, Ss, [X | Ms])).
include(G, Xs, In) :- partition(G, Xs, In, _).
exclude(G, Xs, Out) :- partition(G, Xs, _, Out).
convlist(_, [], []).
convlist(G, [X | Xs], Ys) :- (call(G, X, Y) *-> Ys = [Y | Rest] ; Ys = Rest), convlist(G, Xs, Rest).
foldl(_, [], V, V).
foldl(G, [A | As], V0, V) :- call(G, A, V0, V1), foldl(G, As, V1, V).
foldl(_, [], [], V, V).
foldl(G, [A | As], [B | Bs], V0, V) :- call(G, A, B, V0, V1), foldl(G, As, Bs, V1, V).
foldl(_, [], [], [], V, V).
foldl(G, [A | As], [B | Bs], [C | Cs], V0, V) :- call(G, A, B, C, V0, V1), foldl(G, As, Bs, Cs, V1, V).
foldl(_, [], [], [], [], V, V).
foldl(G, [A | As], [B | Bs], [C | Cs], [D | Ds], V0, V) :-
    call(G, A, B, C, D, V0, V1), foldl(G, As, Bs, Cs, Ds, V1, V).
scanl(_, [], [], _, []).
scanl(G, [A | As], [B | Bs], V0, [V1 | Vs]) :- call(G, A, B, V0, V1), scanl(G, As, Bs, V1, Vs).
scanl(_, [], _, []).
scanl(G, [A | As], V0, [V1 | Vs]) :- call(G, A, V0, V1), scanl(G, As, V1, Vs).
findall(Template, Goal, List, Tail) :- findall(Template, Goal, Found), append(Found, Tail, List).
bagof(Template, Goal, List) :-
    '$witnesses'(Template, Goal, []), findall(Template, Goal, List), length(List, N), N > 0.
bagof(Template, Goal, List) :-
    '$witnesses'(Template, Goal, Free), Free \== [],
    findall(Free-Template, Goal, Pairs),
    pairs_keys(Pairs, Keys), '$sort_terms'(Keys, Distinct), member(Free, Distinct),
    findall(Template, member(Free-Template, Pairs), List).
setof(Template, Goal, Set) :- bagof(Template, Goal, List), sort(List, Set).
'$atleast'(K, _) :- K =< 0.
'$atleast'(K, [G | Gs]) :- K > 0, copy_term(G, H), call(H), J is K - 1, '$atleast'(J, Gs).
'$atleast'(K, [_ | Gs]) :- K > 0, '$atleast'(K, Gs).
numbervars(Term, End) :- numbervars(Term, 0, End).
clause(Head, Body) :- clause(Head, Body, _).

% Text

char_code(Char, Code) :- atom_codes(Char, [Code]).
concat(Parts, Atom) :- atomic_list_concat(Parts, Atom).
join(Separator, Parts, Atom) :- atomic_list_concat(Parts, Separator, Atom).
str2lst(Text, Chars) :- atom_chars(Text, Chars).
lst2str(Chars, Atom) :- atomic_list_concat(Chars, Atom).
