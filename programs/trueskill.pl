% Skill is hidden; games show only who played better. This is the TrueSkill model.
%
%   hplp query programs/trueskill.pl                                      0.8246
%   hplp expect programs/trueskill.pl "skill(ann)"                        105.7
%   hplp plot programs/trueskill.pl "skill(ann)" -o skill.png

skill(_) ~ normal(100, 10).

% A parameter may itself be random.
performance(Player, _Game) ~ normal(skill(Player), 15).

beats(Winner, Loser, Game) :- performance(Winner, Game) > performance(Loser, Game).

evidence(beats(ann, bob, 1)).
evidence(beats(bob, cat, 2)).
evidence(beats(ann, cat, 3)).

query(stronger(ann, cat)).
stronger(A, B) :- skill(A) > skill(B).
