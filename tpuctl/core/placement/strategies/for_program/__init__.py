"""The search that `auto` adds for a program: the regular placement on which its step takes the least time.

strategy  hill climbing from many starts, which then puts the result's axes in ring order
layouts   the placements that it looks among, and the steps from one to another
estimate  a layout's time, mostly in closed form
"""
