"""The search that `auto` adds for a program: the regular placement on which its step takes the least time.

strategy  runs the search, and puts the result's axes in ring order
layouts   the placements that it looks among, and the steps from one to another
estimate  a layout's time, mostly in closed form
climb     hill climbing from many starts
"""
