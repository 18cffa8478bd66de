% One of two machines casts a widget, which is then painted: its weight is a mixture of
% normals. After Islam, Ramakrishnan and Ramakrishnan (2012).
%
%   hplp query programs/widget.pl                                         0.5732893
%   hplp query programs/widget.pl "machine ~= M" --given heavy            0.1657680 for a

machine ~ {0.3: a, 0.7: b}.

% gaussian takes a variance, where normal takes a standard deviation.
casting(a) ~ gaussian(2, 1).
casting(b) ~ gaussian(3, 1).
paint ~ gaussian(0.5, 0.1).

% A random variable inside another's name selects by value: this is the casting of
% whichever machine was used.
weight(W) :- W is casting(machine) + paint.
heavy :- weight(W), W > 3.

query(heavy).
