"""The supervisor: a pure state machine that gets a TPU, keeps a job going on it, and deletes it.

`machine.step` takes a state, an event and the time, and returns the next state, which holds the one action to take.
It reads no clock and sends nothing, so a test can take it through any history.

Every write is followed by a look, and every decision is made from the latest look. So nothing is ever sent twice
blindly, and a run that starts after a crash needs no more than its first look. A look is handed to one of three parts:

    acquiring   nothing is held: use what is there, clear what is ours and dead, or ask for the next type and zone
    monitoring  a TPU is held: wait for it, run the job, and act on a failure
    cleanup     the outcome is known: delete what is ours, if we were told to and no job runs there

With the zones a and b, a job that is preempted once goes like this:

    Look a,b: nothing         Ask a: accepted            Look a: waiting          Look a: ready
    StartJob: taken           Look a: ready              Look a: terminating      Look a,b: dead
    Delete a: accepted        Look a: nothing            Look a,b: nothing        Ask b: accepted
    Look b: ready             StartJob: succeeded        Look b: ready            StartJob: no job runs
    Look b: ready             Delete b: accepted         Look b: nothing, so Finish

A TPU of several writes is asked for again after each look that finds a new part, with the parts that are there.
"""
