% Two teams pull a rope. Now and then a player slacks and pulls at half strength. What
% does one win say about the players? After BLOG's tutorial.
%
%   hplp query programs/tug_of_war.pl                                     0.6934

% Strength belongs to a player; slacking is decided afresh for each match.
strength(_) ~ normal(10, 2).
0.1::slacks(_Player, _Match).

pull(Player, Match, Force) :- slacks(Player, Match), Force is strength(Player) / 2.
pull(Player, Match, Force) :- \+ slacks(Player, Match), Force is strength(Player).

% Lists and recursion work as in Prolog, also on symbolic values.
team_pull([], _, 0).
team_pull([Player | Others], Match, Total) :-
    pull(Player, Match, Force),
    team_pull(Others, Match, Rest),
    Total is Force + Rest.

wins(Team, Rivals, Match) :- team_pull(Team, Match, A), team_pull(Rivals, Match, B), A > B.
stronger(A, B) :- strength(A) > strength(B).

evidence(wins([ann, bob], [cat, dan], 1)).
query(stronger(ann, cat)).
