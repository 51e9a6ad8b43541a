"""The `auto` strategy: the cheapest placement under the cost model, on as few hosts as possible.

strategy       chooses between the two ways below
blocks         the boxes of devices that a mesh could fill

Where there is such a box, the placement is regular:
digits         what a regular placement is, and how it is laid out
digit_costs    an axis's figures, from its digits alone
digit_choices  the digits that an axis can still take
rules          which of those it may take
search         branch and bound over those
side_costs     the precautions that are taken under a baseline or the default weights

Where there is none:
irregular      walks the hosts, cuts the walk into groups, and puts each in ring order

by_host        either way, with each host in a box of the mesh
"""
