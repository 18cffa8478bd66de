% An engine has stopped. Was it the fuel pump? After Michels, Hommersom and Lucas (2016).
%
%   hplp query programs/engine.pl                                         0.8470453

% Braces list a finite distribution as `weight: value`.
fault(engine, no_fuel) ~ {0.0002: true, 0.9998: false}.
fault(fuel_pump, worn) ~ {0.001: true, 0.999: false}.

% gamma takes a shape and a scale, normal a mean and a standard deviation.
temp ~ gamma(20, 5).
limit(engine) ~ normal(65, 5).
limit(fuel_pump) ~ normal(80, 5).

part_of(fuel_pump, engine).

% `~=` tests a variable's value. With a free argument it tries every declaration
% that matches, so this says "some fault of the unit is present".
fails(Unit) :- fault(Unit, _) ~= true.
fails(Unit) :- temp > limit(Unit).
fails(Unit) :- part_of(Part, Unit), fails(Part).

% A file can carry its own evidence and queries.
evidence(fails(engine)).
query(fails(fuel_pump)).
